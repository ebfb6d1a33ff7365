"""Checkpoints, and the models that answer requests."""
