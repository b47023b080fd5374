"""Label review: which of the given labels are likely to be wrong."""
