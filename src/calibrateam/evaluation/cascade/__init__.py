"""Replaying, validating and certifying cascades."""
