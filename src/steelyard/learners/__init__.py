"""Classifiers other than the forest."""
