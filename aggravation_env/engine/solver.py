"""The compiled part of the exact solver for two players.

The two-player game as a graph. A position is two marble sets and who is to roll.

Two players always sit opposite each other, so one set of tables serves both.

Value iteration: the chance that side 0 wins, for every position, under any two policies.

Sweeps go down from the sets nearest Home, so one sweep settles every line of play without a hit. Hits
make the game cyclic; they read the sweep before. Tiles on one diagonal then share nothing that changes,
so they run side by side and the result does not depend on the number of threads.

How often each position arises in a game between two policies.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ..board import BASE, Board
from ..rules import Rules
from ..util.checks import InputError
from ..util.reporting import Report
from .features.marble_sets import all_marble_sets, load_set, set_index, set_index_after
from .jit import helper, kernel, lowest_bit
from .layout import GAME, NOBODY, Tables
from .moves import endpoints, has_choice, int64, is_protected, legal_actions, rolls_again, show_roll, unblocked_routes
from .tables import tables_for

FORBIDDEN = -1
MOVE = np.dtype([("after", "i4"), ("action", "i1"), ("landing", "i1"), ("wins", "?")], align=True)
_DECISIONS_AT_ONCE = 1 << 15


class Graph(NamedTuple):
    """In the order in which kernels take them."""

    tables: np.ndarray
    starts: np.ndarray  # [6 * set + roll - 1]: where its moves on an empty board begin
    moves: np.ndarray  # `landing` is the target as the rival numbers it, or Base if the rival cannot be there
    after_landing: np.ndarray  # [landing, set]: the set after the rival lands there, or FORBIDDEN
    live: np.ndarray  # [set, set]: whether they make an unfinished position
    sets: np.ndarray


@kernel
def _list_moves(
    tables_array: np.ndarray,
    scratch: np.ndarray,
    sets: np.ndarray,
    starts: np.ndarray,
    moves: np.ndarray,
    after_landing: np.ndarray,
) -> None:
    tables, game, player, count = tables_array[0], scratch[0], int64(0), 0
    for marble_set in range(len(sets)):
        load_set(tables, game, player, sets, marble_set)
        for roll in range(1, 7):
            legal = legal_actions(tables, game, player, unblocked_routes(tables, game, player), roll)
            while legal:
                move, action = moves[count], lowest_bit(legal)
                legal &= legal - 1
                source, target = endpoints(tables, game, player, roll, action)
                move.after, move.action = set_index_after(tables, game, player, source, target), action
                move.landing = max(tables.seen_by[player, target, 1], BASE)
                count += 1
            starts[6 * marble_set + roll] = count
        for slot in range(tables.marbles):
            hole = int64(sets[marble_set, slot])
            after = set_index_after(tables, game, player, hole, int64(BASE))
            after_landing[hole, marble_set] = FORBIDDEN if is_protected(tables, hole) else after


@functools.lru_cache(maxsize=2)
def graph_of(rules: Rules) -> Graph:
    tables, (sets, possible) = tables_for(rules), all_marble_sets(rules)
    count = len(sets)
    starts, moves = np.zeros(6 * count + 1, np.int64), np.zeros(6 * count * rules.num_actions, MOVE)
    after_landing = np.tile(np.arange(count, dtype=np.int32), (len(Board(rules).holes), 1))
    _list_moves(tables, np.zeros(1, GAME), sets, starts, moves, after_landing)
    moves = moves[: starts[-1]].copy()
    finished = tables[0]["is_home"][sets].all(axis=1)
    moves["wins"] = finished[moves["after"]]
    racing = possible & ~finished
    live = racing[:, None] & racing
    for ours in sets.T:
        for theirs in sets.T:
            live &= tables[0]["seen_by"][0, ours, 1][:, None] != theirs
    return Graph(tables, starts, moves, after_landing, live, sets)


@kernel
def _list_decisions(
    tables: np.ndarray, live: np.ndarray, sets: np.ndarray, pair: int, games: np.ndarray, where: np.ndarray
) -> tuple[int, int]:
    count = 0
    while pair < live.size and count + 6 <= len(games):
        mover, other = divmod(pair, len(sets))
        if live[mover, other]:
            for roll in range(1, 7):
                game = games[count]
                load_set(tables[0], game, int64(0), sets, mover)
                load_set(tables[0], game, int64(1), sets, other)
                show_roll(tables[0], game, roll)
                game.winner, where[count] = NOBODY, 6 * pair + roll - 1
                count += has_choice(game)
        pair += 1
    return pair, count


def decisions(graph: Graph, pairs: range) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the positions in which player 0 has a choice, and their flat indices [mover, other, die]."""
    pair = pairs.start
    while pair < pairs.stop:
        games, where = np.zeros(_DECISIONS_AT_ONCE, GAME), np.empty(_DECISIONS_AT_ONCE, np.int64)
        pair, count = _list_decisions(graph.tables, graph.live, graph.sets, pair, games, where)
        if count := int(np.searchsorted(where[:count], 6 * pairs.stop)):
            yield games[:count], where[:count]


def with_players_swapped(games: np.ndarray) -> np.ndarray:
    """Some of those decisions as player 1 would meet them, and with other random keys."""
    swapped = games.copy()
    swapped["marbles"][:, :2] = games["marbles"][:, 1::-1]
    swapped["player"] = swapped["owner"] = swapped["key"] = 1
    return swapped


@kernel
def look_up_values(tables: np.ndarray, games: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """`values` is the chance of the player to roll, by its marble set and the other's."""
    for row in range(len(games)):
        mover = int64(games[row].player)
        value = values[set_index(tables[0], games[row], mover), set_index(tables[0], games[row], 1 - mover)]
        out[row, mover], out[row, 1 - mover] = value, 1 - value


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
