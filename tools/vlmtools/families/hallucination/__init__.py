"""The benchmarks of the `hallucination` image."""
