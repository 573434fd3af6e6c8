"""Other libraries' models as players. The game's `players/loading.py` has the table of these loaders."""
