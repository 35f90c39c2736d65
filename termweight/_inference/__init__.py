"""Load a compact model and predict. Importing this needs numpy alone."""
