"""Cascades: several priced models and people, asked one after another."""
