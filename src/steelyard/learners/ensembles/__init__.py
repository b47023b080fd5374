"""Ensembles whose members each see the classes in balance."""
