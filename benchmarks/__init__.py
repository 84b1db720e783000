"""Scripts that measure quietarm against its targets: `python -m benchmarks.<name>`."""
