"""One package per image, with its entrypoint and its benchmarks."""
