"""Replay, paired comparison, cross-validation, selection and certification."""
