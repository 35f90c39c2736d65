"""Array, sparse matrix, validation and file helpers."""
