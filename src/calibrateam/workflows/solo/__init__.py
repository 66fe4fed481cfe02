"""A plan on a log without votes."""
