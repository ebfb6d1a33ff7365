"""The `custom` image, which runs the benchmarks of plug-ins."""
