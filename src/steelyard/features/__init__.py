"""Typed columns to the matrices that models learn from: the schema and the encoder."""
