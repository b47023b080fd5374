"""The base classes of every classifier."""
