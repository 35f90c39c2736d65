"""Read a whole fitted model, and prune, compact or export it."""
