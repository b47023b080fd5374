"""Labelled rows, the groups that must stay together, splits and held-out scores."""
