"""The board's paths as tables, and the compiled kernels that every view of the game runs."""
