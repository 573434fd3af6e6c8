"""How often each position arises in a game between two policies."""

from __future__ import annotations

import numpy as np

from ..jit import helper, kernel
from ..layout import Tables
from ..moves import rolls_again
from .graph import FORBIDDEN, Graph
from .iteration import UNIFORM, Policy

_UNFINISHED = 1e-8


@helper
def _open_moves(starts: np.ndarray, moves: np.ndarray, after_landing: np.ndarray, slot: int, other: int) -> int:
    count = 0
    for index in range(starts[slot], starts[slot + 1]):
        count += after_landing[moves[index].landing, other] != FORBIDDEN
    return count


@helper
def _idle_dice(
    tables: Tables, starts: np.ndarray, moves: np.ndarray, after_landing: np.ndarray, mover: int, other: int
) -> tuple[int, int]:
    """How many dice pass the turn, and how many only roll again."""
    passes = repeats = 0
    for roll in range(1, 7):
        count = _open_moves(starts, moves, after_landing, 6 * mover + roll - 1, other)
        if count == 0:
            again = rolls_again(tables, roll, count > 0)
            repeats, passes = repeats + again, passes + (not again)
    return passes, repeats


@kernel
def _push_forward(
    tables: np.ndarray,
    starts: np.ndarray,
    moves: np.ndarray,
    after_landing: np.ndarray,
    mode_0: int,
    listed_0: np.ndarray,
    mode_1: int,
    listed_1: np.ndarray,
    arriving: np.ndarray,
    visits: np.ndarray,
) -> None:
    """Move the chance that is `arriving` at each position on to those that follow it."""
    for a in range(len(visits)):
        for b in range(len(visits)):
            in_0, in_1 = 6 * arriving[a, b, 0], 6 * arriving[a, b, 1]
            if in_0 + in_1 == 0:
                continue
            arriving[a, b, 0] = arriving[a, b, 1] = 0
            pass_0, again_0 = _idle_dice(tables[0], starts, moves, after_landing, a, b)
            pass_1, again_1 = _idle_dice(tables[0], starts, moves, after_landing, b, a)
            rolls_0 = (in_0 * (6 - again_1) + pass_1 * in_1) / ((6 - again_0) * (6 - again_1) - pass_0 * pass_1)
            rolls_1 = (in_1 + pass_0 * rolls_0) / (6 - again_1)
            visits[a, b] += rolls_0
            for side in range(2):
                mover, other, mode, rolls = (b, a, mode_1, rolls_1) if side else (a, b, mode_0, rolls_0)
                listed = listed_1 if side else listed_0
                for roll in range(1, 7):
                    slot = 6 * mover + roll - 1
                    count = _open_moves(starts, moves, after_landing, slot, other)
                    to_roll = side if rolls_again(tables[0], roll, count > 0) else 1 - side
                    for index in range(starts[slot], starts[slot + 1]):
                        move = moves[index]
                        rival = after_landing[move.landing, other]
                        if rival == FORBIDDEN or move.wins:
                            continue
                        first, second = (rival, move.after) if side else (move.after, rival)
                        if count == 1 or mode == UNIFORM:
                            arriving[first, second, to_roll] += rolls / (6 * count)
                        elif move.action == listed[mover, other, roll - 1]:
                            arriving[first, second, to_roll] += rolls / 6


def expected_visits(graph: Graph, first: Policy, second: Policy) -> np.ndarray:
    """[set of side 0, set of side 1]: side 0's expected rolls there, in a game that either may begin."""
    count = len(graph.sets)
    arriving, visits = np.zeros((count, count, 2)), np.zeros((count, count))
    arriving[0, 0] = 0.5
    while arriving.sum() > _UNFINISHED:
        _push_forward(*graph[:4], *first, *second, arriving, visits)
    return visits
