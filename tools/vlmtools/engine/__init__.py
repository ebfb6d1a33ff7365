"""The steps of a run: prepare, infer and score."""
