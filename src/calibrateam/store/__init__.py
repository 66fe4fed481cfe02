"""The record of a running operation, in SQLite or PostgreSQL. All but `_address` needs the extra `serve`."""
