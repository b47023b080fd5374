"""Texts to weighted terms."""
