"""The move scorer: one small network scores each legal move. Only the parts of "moves" that it reads are written."""

from __future__ import annotations

import numpy as np

from .jit import kernel, lowest_bit
from .marble_sets import solo_rolls
from .moves import int64
from .observations import MOVE_FEATURES, write_move, write_standings


@kernel
def write_move_inputs(tables_array: np.ndarray, games: np.ndarray, places: np.ndarray, inputs: np.ndarray) -> None:
    """A row of `inputs`, all zero so far, for each legal move. `places` gets its index in [game, action], flattened."""
    tables, at = tables_array[0], 0
    for row in range(len(games)):
        game, first = games[row], at
        legal, left = int64(game.legal), solo_rolls(tables, game, int64(game.owner))
        write_standings(tables, game, int64(game.owner), inputs[first], int64(MOVE_FEATURES))
        while legal:
            action = lowest_bit(legal)
            legal &= legal - 1
            write_move(tables, game, action, left, inputs[at])
            for column in range(MOVE_FEATURES, inputs.shape[1]):
                inputs[at, column] = inputs[first, column]
            places[at] = row * tables.marbles * tables.routes + action
            at += 1
