"""Discover and count all the terms of documents, for fitting."""
