"""Speed and quality, measured beside the peers. docs/benchmarks.md says how to run them."""
