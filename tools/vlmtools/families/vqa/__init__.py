"""The benchmarks of the `vqa` image."""
