"""Score terms by evaluating a metric on the counts."""
