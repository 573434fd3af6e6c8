"""Who chooses for each player of a game, drawn from a lineup."""

from __future__ import annotations

import numpy as np

from .dice import SEATING, below, draw
from .jit import helper
from .layout import GameRecord, Tables
from .moves import int64

SHARES = 1024  # a lineup has this many equally likely entries for each seat


@helper
def drawn_share(key: np.uint64, offset: int) -> int:
    return below(draw(key, SEATING, offset), int64(SHARES))


@helper
def seat_players(tables: Tables, game: GameRecord, lineup: np.ndarray) -> None:
    """`lineup` is [places to the left of the game's `seat`, share]."""
    for offset in range(tables.players):
        game.chooser[(game.seat + offset) % tables.players] = lineup[offset, drawn_share(game.key, offset)]
