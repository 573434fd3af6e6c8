"""The compiled part of the exact solver for two players."""
