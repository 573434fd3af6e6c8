"""A game as an RGB array. The board and each sprite are painted once, and then only pasted."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from ..rules import Rules
from .geometry import Point
from .scene import PAPER, Sprite, empty_board, pieces, view_box

if TYPE_CHECKING:
    from PIL import Image

    from ..game import Game, Move

WIDTH, HEIGHT = 512, 560  # multiples of 16, as video encoders like
_OVERSAMPLE = 3


def _around(center: Point, radius: float) -> tuple[float, float, float, float]:
    return center[0] - radius, center[1] - radius, center[0] + radius, center[1] + radius


def _paint(shapes: Sprite, size: tuple[int, int], origin: Point, scale: float, backdrop: str) -> Image.Image:
    from PIL import Image, ImageDraw, ImageFont  # here, so that an environment's start-up does not pay for it

    image = Image.new("RGBA", (size[0] * _OVERSAMPLE, size[1] * _OVERSAMPLE), backdrop)
    pen, unit = ImageDraw.Draw(image), scale * _OVERSAMPLE
    for shape in shapes:
        points = [(origin[0] * _OVERSAMPLE + x * unit, origin[1] * _OVERSAMPLE + y * unit) for x, y in shape.points]
        extent = shape.size * unit
        if shape.kind == "text":
            font = ImageFont.load_default(extent)
            pen.text(points[0], shape.text, shape.colour, font, anchor="mm", stroke_width=round(extent / 40))
        elif shape.kind == "polygon":
            pen.polygon(points, shape.colour)
        elif shape.kind == "circle":
            pen.ellipse(_around(points[0], extent), shape.colour)
        else:
            pen.line(points, shape.colour, round(extent))
            for point in points:
                pen.ellipse(_around(point, extent / 2 - 0.5), shape.colour)
    return image.resize(size, Image.Resampling.BOX)


@functools.lru_cache(maxsize=16)
def _board(rules: Rules) -> tuple[Image.Image, Point, float]:
    left, top, width, _ = view_box(rules)
    scale = WIDTH / width
    origin = (-left * scale, -top * scale)
    return _paint(empty_board(rules), (WIDTH, HEIGHT), origin, scale, PAPER).convert("RGB"), origin, scale


@functools.lru_cache(maxsize=256)
def _sprite(shapes: Sprite, scale: float) -> Image.Image:
    reach = max(abs(x) + abs(y) + s.size * max(1, len(s.text) / 3) for s in shapes for x, y in s.points)
    half = math.ceil(reach * scale) + 1
    return _paint(shapes, (2 * half, 2 * half), (half, half), scale, "#00000000")


def draw_image(game: Game, last_move: Move | None = None) -> Image.Image:
    """`game` as a Pillow image, 512 wide and 560 high, with the path of `last_move` if that is given."""
    board, origin, scale = _board(game.rules)
    image = board.copy()
    for (x, y), shapes in pieces(game, last_move):
        sprite = _sprite(shapes, scale)
        half = sprite.width // 2
        image.paste(sprite, (round(origin[0] + x * scale) - half, round(origin[1] + y * scale) - half), sprite)
    return image


def draw_frame(game: Game, last_move: Move | None = None) -> np.ndarray:
    return np.array(draw_image(game, last_move))
