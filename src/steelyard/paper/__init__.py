"""The experiment of the ARSA-BM paper, its extensions, and a verdict on each of its claims."""
