"""Share the fixture that compares the vectorizer with `CountVectorizer`."""

from inference.text.conftest import assert_matches_pipeline as assert_matches_pipeline
