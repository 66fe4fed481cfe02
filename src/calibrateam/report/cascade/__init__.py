"""The report on a cascade."""
