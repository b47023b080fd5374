"""The default model: its candidates, their blend, and the choice among them."""
