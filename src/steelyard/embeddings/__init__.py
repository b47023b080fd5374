"""Pretrained sentence encoders: from a hub or a folder, to 8-bit weights, to vectors."""
