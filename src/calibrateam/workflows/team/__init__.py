"""A plan on a log with votes."""
