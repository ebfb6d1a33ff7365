"""The Docker images: what they are made of, and building those that are missing or stale."""
