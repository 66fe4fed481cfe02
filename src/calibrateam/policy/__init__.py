"""Sources, strategies, the step, budgets, assignment and the saved format."""
