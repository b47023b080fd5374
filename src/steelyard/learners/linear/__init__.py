"""Linear models, and the design matrices that they share with kernel models."""
