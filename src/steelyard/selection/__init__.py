"""Judging any method: cross-validation, learning curves, and the methods by name."""
