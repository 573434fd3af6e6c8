"""Watching and playing games: analysis, the terminal, and the browser."""
