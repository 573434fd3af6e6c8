"""Other libraries' models as players. `pyproject.toml` announces their loaders to the resolver."""
