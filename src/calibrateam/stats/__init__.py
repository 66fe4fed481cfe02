"""Intervals, folds, sampling designs and penalised fits, on arrays."""
