"""A model after launch: its training profile, drift in new rows, and its promises."""
