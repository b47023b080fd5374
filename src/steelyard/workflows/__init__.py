"""Whole jobs on files: train, predict, evaluate, inspect and balance."""
