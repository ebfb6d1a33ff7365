"""The benchmarks of the `multi-image` image."""
