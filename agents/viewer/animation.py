"""A recorded game as a GIF."""

from __future__ import annotations

import io
from collections.abc import Iterator

from PIL import Image

from aggravation_env import InputError, Record, draw_image

MAX_FRAMES = 3000
_MOVE_MS, _END_MS = 450, 2500


def animate(record: Record) -> bytes:
    """One frame for each move: the die about to be used, and the path of the move before."""
    moves = [(game, move) for game, move in record.positions() if move]
    if len(moves) >= MAX_FRAMES:
        raise InputError(f"A GIF holds at most {MAX_FRAMES:,} moves, and this game has {len(moves):,}. Use --html.")
    games = [*(game for game, _ in moves), record.final_position()]
    palette = draw_image(games[0]).quantize(96)

    def frames() -> Iterator[Image.Image]:
        for game, last in zip(games, [None, *(move for _, move in moves)], strict=True):
            yield draw_image(game, last).quantize(palette=palette, dither=Image.Dither.NONE)

    file, images = io.BytesIO(), frames()
    next(images).save(
        file, "GIF", save_all=True, append_images=images, duration=[*[_MOVE_MS] * len(moves), _END_MS], loop=0
    )
    return file.getvalue()
