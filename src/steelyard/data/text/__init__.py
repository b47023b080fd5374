"""Texts to hashed terms: normalising, finding words, counting and weighting them."""
