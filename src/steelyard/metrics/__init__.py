"""Confusion counts, curves and intervals."""
