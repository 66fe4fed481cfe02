"""Where probabilities cannot be trusted, and why a team falls short."""
