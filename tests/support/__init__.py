"""Data sets, models and reference implementations that the tests share."""
