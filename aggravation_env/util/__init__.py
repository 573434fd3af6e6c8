"""Errors and checks, atomic files, imports, seeds, threads and progress, for both packages. None knows the game."""
