"""The one reward function: the result of a game, plus potential-based shaping."""

from __future__ import annotations

import numpy as np

from .features.tactics import lead
from .jit import helper, int64, kernel
from .layout import NOBODY, GameRecord, Tables


@helper
def potential(tables: Tables, game: GameRecord, side: int, forfeiter: int) -> float:
    """The shaping potential of a side: its lead. It is zero before the first move and at termination."""
    return lead(tables, game, side) if game.decided and game.winner == NOBODY and forfeiter == NOBODY else 0.0


@helper
def reward(
    tables: Tables, side: int, winner: int, forfeiter: int, shaping: float, discount: float, before: float, after: float
) -> float:
    """A side's reward for a step that took its potential from `before` to `after`.

    `winner` and `forfeiter` are sides, or NOBODY. The other sides share the opposite of their result.
    """
    share, result = 1 / (tables.sides - 1), 0.0
    if forfeiter != NOBODY:
        result = -1.0 if side == forfeiter else share
    elif winner != NOBODY:
        result = 1.0 if side == winner else -share
    return result + shaping * ((after - before) + (discount - 1.0) * after)


@kernel
def write_rewards(
    tables_array: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    forfeiter: int,
    shaping: float,
    discount: float,
    max_turns: int,
    out: np.ndarray,
) -> None:
    """Every player's reward for the steps from the games `before` to the games `after`."""
    tables = tables_array[0]
    for row in range(len(after)):
        game = after[row]
        for player in range(tables.players):
            side, was, now = int64(tables.side[player]), 0.0, 0.0
            if shaping != 0:
                was, now = potential(tables, before[row], side, int64(NOBODY)), potential(tables, game, side, forfeiter)
            # A player discounts once for each move of its own, however many steps the others take in between.
            own = discount if player == game.player or game.turns >= max_turns else 1.0
            out[row, player] = reward(tables, side, int64(game.winner), forfeiter, shaping, own, was, now)
