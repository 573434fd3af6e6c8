"""A log of the rolls that the game loop plays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .dice import forget_dice
from .jit import helper
from .layout import GAME, GameRecord, Tables
from .positions import MOVE_FIELDS, describe_move

LENGTH = 8192


class RollLog(NamedTuple):
    used: np.ndarray  # one number: how much of the other arrays is used
    positions: np.ndarray
    actions: np.ndarray
    moves: np.ndarray  # [field, roll], as `describe_move` fills it
    rows: np.ndarray
    seats: np.ndarray


def empty_log() -> RollLog:
    actions, rows, seats = np.empty((3, LENGTH), np.int64)
    moves = np.empty((MOVE_FIELDS, LENGTH), np.int16)
    return RollLog(np.zeros(1, np.int64), np.empty(LENGTH, GAME), actions, moves, rows, seats)


@helper
def is_full(log: RollLog) -> bool:
    return log.used[0] == LENGTH


@helper
def log_roll(tables: Tables, game: GameRecord, action: int, log: RollLog) -> None:
    """Add all but the game's row, which the loop does not know."""
    at = np.uint64(log.used[0])
    log.positions[at], log.actions[at], log.seats[at] = game, action, game.seat
    forget_dice(log.positions[at])
    describe_move(tables, game, action, log.moves, log.used[0])
    log.used[0] += 1
