"""Models to and from a file of JSON and plain arrays."""
