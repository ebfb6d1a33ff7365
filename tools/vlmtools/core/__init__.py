"""The types that all other parts share, and the files of a run."""
