"""The benchmarks of the `general` image."""
