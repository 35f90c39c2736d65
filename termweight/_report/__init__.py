"""Report the terms that characterize a class, and explain single predictions."""
