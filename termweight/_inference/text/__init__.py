"""Count the terms of a fixed vocabulary in documents."""
