"""Readers for benchmark data."""
