"""Features as the growers read them: binned if dense, sorted if sparse."""
