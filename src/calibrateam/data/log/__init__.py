"""From tables to a review log, a cost matrix or a roster."""
