"""A file, a dict and `--set` become one checked `Config`."""
