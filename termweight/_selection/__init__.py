"""Strategies that rank the scored terms for selection."""
