"""A plan that must keep a bound."""
