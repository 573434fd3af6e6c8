"""Kernels for whole games between players, with every roll logged."""

from __future__ import annotations

import numpy as np

from ..rules import Rules
from .dice import mix
from .games import new_games
from .jit import kernel
from .loop import CHOICES, LOG_FULL, NO_LIMIT, play_until_asked
from .moves import int64
from .roll_log import RollLog
from .scripted import scripted_action
from .seating import seat_players
from .tables import tables_for


def seated_games(rules: Rules, keys: np.ndarray, seats: np.ndarray, lineup: np.ndarray) -> np.ndarray:
    """New games, each with the first of the lineup in its entry of `seats`."""
    games = new_games(rules, keys)
    games["choices"] = mix(games["choices"] + seats.astype(np.uint64))  # the same dice, but other random choices
    games["seat"] = seats
    _seat_all(tables_for(rules), games, lineup)
    return games


@kernel
def _seat_all(tables: np.ndarray, games: np.ndarray, lineup: np.ndarray) -> None:
    for game in games:
        seat_players(tables[0], game, lineup)


@kernel
def play_logged(tables: np.ndarray, games: np.ndarray, rows: np.ndarray, log: RollLog) -> int:
    """Play each of the games `rows` until it ends or waits for a Python player, or until the log is full.

    Returns how many of `rows` got there.
    """
    for index in range(len(rows)):
        row, first = rows[index], log.used[0]
        stop = play_until_asked(tables[0], games[row], False, int64(CHOICES), int64(NO_LIMIT), scripted_action, log)
        for at in range(first, log.used[0]):
            log.rows[at] = row
        if stop == LOG_FULL:
            return index
    return len(rows)
