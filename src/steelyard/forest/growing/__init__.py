"""Drawing rows, searching for splits and growing trees."""
