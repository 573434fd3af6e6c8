"""Text, raster and vector drawings of a game, all from one geometry."""
