"""Label-free estimates, prediction-powered inference and shift."""
