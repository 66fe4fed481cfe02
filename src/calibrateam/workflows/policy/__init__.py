"""The policy: its file, and running it."""
