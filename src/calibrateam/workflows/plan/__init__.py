"""plan: its door, and what its three kinds share."""
