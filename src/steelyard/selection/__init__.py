"""Validation, training runs, and the choice among remedies."""
