"""Validate a document-term matrix and its labels, and count its terms by class."""
