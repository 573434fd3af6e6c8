"""The configs that ship with the package, as TOML files."""
