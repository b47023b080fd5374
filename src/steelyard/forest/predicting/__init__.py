"""Kernels that send rows down fitted trees."""
