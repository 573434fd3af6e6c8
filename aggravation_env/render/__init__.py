"""Drawings of a game: text, SVG and pixels, all from one geometry."""

from .raster import draw_image
from .svg import board_drawing, draw_svg
from .text import draw_text

__all__ = ["board_drawing", "draw_image", "draw_svg", "draw_text"]
