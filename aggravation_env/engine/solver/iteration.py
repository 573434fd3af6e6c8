"""Value iteration: the chance that side 0 wins, for every position, under any two policies.

Sweeps go down from the sets nearest Home, so one sweep settles every line of play without a hit. Hits
make the game cyclic; they read the sweep before. Tiles on one diagonal then share nothing that changes,
so they run side by side and the result does not depend on the number of threads.
"""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...common.checks import InputError
from ...common.progress import Report
from ..jit import helper, kernel
from ..layout import Tables
from ..moves import int64, rolls_again
from .graph import FORBIDDEN, Graph

# How a side chooses. A table of actions [mover's set, other set, die - 1] goes with LISTED.
BEST, UNIFORM, LISTED = range(3)
NO_TABLE = np.zeros((0, 0, 6), np.int8)
Policy = tuple[int, np.ndarray]
PERFECT: Policy = (BEST, NO_TABLE)

RESIDUAL = 1e-6
_SETTLED = 2.5e-7
_MAX_SWEEPS = 5000
_TILES = 12


@helper
def _backup(
    tables: Tables,
    starts: np.ndarray,
    moves: np.ndarray,
    after_landing: np.ndarray,
    mode: int,
    listed: np.ndarray,
    values: np.ndarray,
    old: np.ndarray,
    side: int,
    mover: int,
    other: int,
) -> tuple[float, int, int]:
    """The summed values of the dice that move, and how many dice pass the turn and how many roll again."""
    total, passes, repeats = 0.0, 0, 0
    for roll in range(1, 7):
        to_roll = side if rolls_again(tables, roll, mover >= 0) else 1 - side
        chosen, count = 0.0, 0
        for index in range(starts[6 * mover + roll - 1], starts[6 * mover + roll]):
            move = moves[index]
            rival = after_landing[move.landing, other]
            if rival == FORBIDDEN:
                continue
            first, second = (rival, move.after) if side else (move.after, rival)
            value = 1.0 - side
            if not move.wins:
                value = values[first, second, to_roll] if rival == other else old[first, second, to_roll]
            if count == 0:
                chosen = value
            elif mode == BEST:
                chosen = min(chosen, value) if side else max(chosen, value)
            elif mode == UNIFORM:
                chosen += (value - chosen) / (count + 1)
            elif move.action == listed[mover, other, roll - 1]:
                chosen = value
            count += 1
        total += chosen
        if count == 0:
            again = rolls_again(tables, roll, count > 0)
            repeats, passes = repeats + again, passes + (not again)
    return total, passes, repeats


@kernel
def _sweep_tile(
    tables: np.ndarray,
    starts: np.ndarray,
    moves: np.ndarray,
    after_landing: np.ndarray,
    live: np.ndarray,
    mode_0: int,
    listed_0: np.ndarray,
    mode_1: int,
    listed_1: np.ndarray,
    values: np.ndarray,
    old: np.ndarray,
    bounds: tuple[int, int, int, int],
    update: bool,
) -> float:
    """Update a tile and return its largest change; or, without `update`, return its Bellman residual."""
    largest = 0.0
    for a in range(bounds[1] - 1, bounds[0] - 1, -1):
        for b in range(bounds[3] - 1, bounds[2] - 1, -1):
            if not live[a, b]:
                continue
            sum_0, pass_0, again_0 = _backup(
                tables[0], starts, moves, after_landing, mode_0, listed_0, values, old, int64(0), a, b
            )
            sum_1, pass_1, again_1 = _backup(
                tables[0], starts, moves, after_landing, mode_1, listed_1, values, old, int64(1), b, a
            )
            was_0, was_1 = values[a, b, 0], values[a, b, 1]
            if update:  # passes tie the two values to each other: solve both equations at once
                new_0 = (sum_0 * (6 - again_1) + pass_0 * sum_1) / ((6 - again_0) * (6 - again_1) - pass_0 * pass_1)
                new_1 = (sum_1 + pass_1 * new_0) / (6 - again_1)
                values[a, b, 0], values[a, b, 1] = new_0, new_1
            else:
                new_0 = (sum_0 + pass_0 * was_1 + again_0 * was_0) / 6
                new_1 = (sum_1 + pass_1 * was_0 + again_1 * was_1) / 6
            largest = max(largest, abs(new_0 - was_0), abs(new_1 - was_1))
    return largest


def iterate(
    graph: Graph, first: Policy, second: Policy, threads: int, report: Report | None = None
) -> tuple[np.ndarray, float, int]:
    """The values [set of side 0, set of side 1, side to roll], their Bellman residual, and the sweeps."""
    count = len(graph.sets)
    values = np.full((count, count, 2), 0.5, np.float32)
    old, tiles = values.copy(), max(_TILES, 2 * threads)
    edges = [count * part // tiles for part in range(tiles + 1)]

    def sweep(update: bool) -> float:
        def run(tile: tuple[int, int]) -> float:
            bounds = (edges[tile[0]], edges[tile[0] + 1], edges[tile[1]], edges[tile[1] + 1])
            return _sweep_tile(*graph[:5], *first, *second, values, old, bounds, update)

        np.copyto(old, values)
        diagonals = [
            [(row, level - row) for row in range(tiles) if 0 <= level - row < tiles]
            for level in reversed(range(2 * tiles - 1))
        ]
        return max(max(pool.map(run, diagonal)) for diagonal in diagonals)

    with ThreadPoolExecutor(threads) as pool:
        for sweeps in range(1, _MAX_SWEEPS + 1):
            change = sweep(True)
            if report:
                report(
                    math.log(max(change, _SETTLED)) / math.log(_SETTLED),
                    f"sweep {sweeps}, change {change:.1e}",
                )
            if change <= _SETTLED and (residual := sweep(False)) <= RESIDUAL:
                return values, residual, sweeps
    raise InputError(f"The values did not settle in {_MAX_SWEEPS} sweeps: these players may never end a game.")
