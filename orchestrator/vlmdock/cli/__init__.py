"""The `vlmdock` command."""
