"""Everything that runs inside an image: data, models, scoring and each family's entrypoint."""

__version__ = "0.1.0"
