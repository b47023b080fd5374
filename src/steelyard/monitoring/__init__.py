"""A model after launch: its training profile, its description, and drift in new rows."""
