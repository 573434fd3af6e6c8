"""The compiled part of the exact solver: value iteration for two players, and how often each position arises.

A position is two marble sets and the side to roll. Two players sit opposite each other, so one graph serves both.

Sweeps go down from the sets nearest Home, so one sweep settles every line of play without a hit. Hits make the game
cyclic, and read the sweep before. Tiles on one diagonal then share nothing that changes, so they run side by side and
the result does not depend on the number of threads.
"""

from __future__ import annotations

import functools
import itertools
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
from .intrinsics import lowest_bit
from .jit import helper, int64, kernel
from .layout import GAME, NOBODY
from .moves import endpoints, has_choice, is_protected, legal_actions, rolls_again, show_roll, unblocked_routes
from .tables import tables_for

BEST, UNIFORM, LISTED = range(3)  # how a side chooses its moves
RESIDUAL = 1e-6  # the largest error in Bellman's equation that counts as solved

_FORBIDDEN = -1
# `landing` is the move's target as the rival numbers it, or Base if the rival cannot be there.
_MOVE = np.dtype([("after", "i4"), ("action", "i1"), ("landing", "i1"), ("wins", "?")], align=True)
_DECISIONS_AT_ONCE = 1 << 15
_SETTLED = 2.5e-7  # a sweep that changes no value by more is followed by a check of the residual
_MAX_SWEEPS = 5000
_TILES = 12
_UNFINISHED = 1e-8  # the share of games that may be left unfinished when visits are counted


class Graph(NamedTuple):
    """Every move of every marble set."""

    tables: np.ndarray
    sets: np.ndarray  # [set]: its holes
    moves: np.ndarray  # those of an empty board, by set and then by roll
    starts: np.ndarray  # [6 * set + roll - 1]: where its `moves` begin
    after_landing: np.ndarray  # [landing, set]: the set after the rival lands there, or _FORBIDDEN
    live: np.ndarray  # [set, set]: whether they make an unfinished position


class Policy(NamedTuple):
    mode: int
    actions: np.ndarray = np.zeros((0, 0, 6), np.int8)  # with LISTED: [mover's set, other set, roll - 1]


PERFECT = Policy(BEST)


@functools.lru_cache(maxsize=2)
def graph_of(rules: Rules) -> Graph:
    tables, (sets, possible) = tables_for(rules), all_marble_sets(rules)
    count, finished = len(sets), tables[0]["is_home"][sets].all(axis=1)
    racing = possible & ~finished
    live = racing[:, None] & racing
    for ours in sets.T:
        for theirs in sets.T:
            live &= tables[0]["seen_by"][0, ours, 1][:, None] != theirs
    moves, starts = np.zeros(6 * count * rules.num_actions, _MOVE), np.zeros(6 * count + 1, np.int64)
    after_landing = np.tile(np.arange(count, dtype=np.int32), (len(Board(rules).holes), 1))
    graph = Graph(tables, sets, moves, starts, after_landing, live)
    _list_moves(graph, np.zeros(1, GAME))
    moves = moves[: starts[-1]].copy()
    moves["wins"] = finished[moves["after"]]
    return graph._replace(moves=moves)


@kernel
def _list_moves(graph: Graph, scratch: np.ndarray) -> None:
    tables, game, player, count = graph.tables[0], scratch[0], int64(0), 0
    for marble_set in range(len(graph.sets)):
        load_set(tables, game, player, graph.sets, marble_set)
        for roll in range(1, 7):
            legal = legal_actions(tables, game, player, unblocked_routes(tables, game, player), roll)
            while legal:
                move, action = graph.moves[count], lowest_bit(legal)
                legal &= legal - 1
                source, target = endpoints(tables, game, player, roll, action)
                move.after, move.action = set_index_after(tables, game, player, source, target), action
                move.landing = max(tables.seen_by[player, target, 1], BASE)
                count += 1
            graph.starts[6 * marble_set + roll] = count
        for slot in range(tables.marbles):
            hole = int64(graph.sets[marble_set, slot])
            after = set_index_after(tables, game, player, hole, int64(BASE))
            graph.after_landing[hole, marble_set] = _FORBIDDEN if is_protected(tables, hole) else after


def decisions(graph: Graph, pairs: range) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the positions in which player 0 has a choice, and their flat indices in [mover, other, die]."""
    pair = pairs.start
    while pair < pairs.stop:
        games, where = np.zeros(_DECISIONS_AT_ONCE, GAME), np.empty(_DECISIONS_AT_ONCE, np.int64)
        pair, count = _list_decisions(graph, pair, pairs.stop, games, where)
        if count:
            yield games[:count], where[:count]


@kernel
def _list_decisions(graph: Graph, pair: int, stop: int, games: np.ndarray, where: np.ndarray) -> tuple[int, int]:
    """Fill `games` and `where`, from the `pair` of sets on. Returns the next pair and the number of decisions."""
    tables, count = graph.tables[0], 0
    while pair < stop and count + 6 <= len(games):
        mover, other = divmod(pair, len(graph.sets))
        if graph.live[mover, other]:
            for roll in range(1, 7):
                game = games[count]
                load_set(tables, game, int64(0), graph.sets, mover)
                load_set(tables, game, int64(1), graph.sets, other)
                show_roll(tables, game, roll)
                game.winner, where[count] = NOBODY, 6 * pair + roll - 1
                count += has_choice(game)
        pair += 1
    return pair, count


def with_players_swapped(games: np.ndarray) -> np.ndarray:
    """Player 0's `decisions` as player 1 would meet them, and with other random keys."""
    swapped = games.copy()
    swapped["marbles"][:, :2] = games["marbles"][:, 1::-1]
    swapped["player"] = swapped["owner"] = swapped["key"] = 1
    return swapped


@kernel
def look_up_values(tables: np.ndarray, games: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, [game, side], from `values`: the chance of the player to roll, by its marble set and the other's."""
    for row in range(len(games)):
        mover = int64(games[row].player)
        value = values[set_index(tables[0], games[row], mover), set_index(tables[0], games[row], 1 - mover)]
        out[row, mover], out[row, 1 - mover] = value, 1 - value


def iterate(
    graph: Graph, first: Policy, second: Policy, threads: int, report: Report | None = None
) -> tuple[np.ndarray, float, int]:
    """Side 0's chances [set of side 0, set of side 1, side to roll], their Bellman residual, and the sweeps."""
    count, tiles = len(graph.sets), max(_TILES, 2 * threads)
    values = np.full((count, count, 2), 0.5, np.float32)
    old, edges = values.copy(), [count * part // tiles for part in range(tiles + 1)]
    spans = list(itertools.pairwise(edges))
    diagonals = [
        [spans[row] + spans[level - row] for row in range(tiles) if 0 <= level - row < tiles]
        for level in reversed(range(2 * tiles - 1))
    ]

    def sweep(update: bool) -> float:
        np.copyto(old, values)
        sweep_tile = functools.partial(_sweep_tile, graph, first, second, values, old, update)
        return max(max(pool.map(sweep_tile, diagonal)) for diagonal in diagonals)

    with ThreadPoolExecutor(threads) as pool:
        for sweeps in range(1, _MAX_SWEEPS + 1):
            change = sweep(update=True)
            if report:
                report(math.log(max(change, _SETTLED)) / math.log(_SETTLED), f"sweep {sweeps}, change {change:.1e}")
            if change <= _SETTLED and (residual := sweep(update=False)) <= RESIDUAL:
                return values, residual, sweeps
    raise InputError(f"The values did not settle in {_MAX_SWEEPS} sweeps: these players may never end a game.")


@kernel
def _sweep_tile(
    graph: Graph, first: Policy, second: Policy, values: np.ndarray, old: np.ndarray, update: bool, tile: tuple
) -> float:
    """Update a tile and return its largest change; or, without `update`, return its Bellman residual.

    `tile` is where the sets of side 0 begin and end, and then those of side 1.
    """
    largest = 0.0
    for a in range(tile[1] - 1, tile[0] - 1, -1):
        for b in range(tile[3] - 1, tile[2] - 1, -1):
            if not graph.live[a, b]:
                continue
            sum_0, pass_0, again_0 = _backup(graph, first, values, old, int64(0), a, b)
            sum_1, pass_1, again_1 = _backup(graph, second, values, old, int64(1), b, a)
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


@helper
def _backup(
    graph: Graph, policy: Policy, values: np.ndarray, old: np.ndarray, side: int, mover: int, other: int
) -> tuple[float, int, int]:
    """The summed values of the dice that move; how many others pass the turn; and how many only roll again."""
    tables, total, passes, repeats = graph.tables[0], 0.0, 0, 0
    for roll in range(1, 7):
        to_roll = side if rolls_again(tables, roll, mover >= 0) else 1 - side
        chosen, count = 0.0, 0
        for index in range(graph.starts[6 * mover + roll - 1], graph.starts[6 * mover + roll]):
            move = graph.moves[index]
            rival = graph.after_landing[move.landing, other]
            if rival == _FORBIDDEN:
                continue
            first, second = (rival, move.after) if side else (move.after, rival)
            value = 1.0 - side
            if not move.wins:
                value = values[first, second, to_roll] if rival == other else old[first, second, to_roll]
            if count == 0:
                chosen = value
            elif policy.mode == BEST:
                chosen = min(chosen, value) if side else max(chosen, value)
            elif policy.mode == UNIFORM:
                chosen += (value - chosen) / (count + 1)
            elif move.action == policy.actions[mover, other, roll - 1]:
                chosen = value
            count += 1
        total += chosen
        if count == 0:
            again = rolls_again(tables, roll, count > 0)
            repeats, passes = repeats + again, passes + (not again)
    return total, passes, repeats


def expected_visits(graph: Graph, first: Policy, second: Policy) -> np.ndarray:
    """[set of side 0, set of side 1]: side 0's expected rolls there, in a game that either may begin."""
    count = len(graph.sets)
    arriving, visits = np.zeros((count, count, 2)), np.zeros((count, count))
    arriving[0, 0] = 0.5
    while arriving.sum() > _UNFINISHED:
        _push_forward(graph, first, second, arriving, visits)
    return visits


@kernel
def _push_forward(graph: Graph, first: Policy, second: Policy, arriving: np.ndarray, visits: np.ndarray) -> None:
    """Move the chance that is `arriving` at each position on to the positions that follow it."""
    for a in range(len(visits)):
        for b in range(len(visits)):
            in_0, in_1 = 6 * arriving[a, b, 0], 6 * arriving[a, b, 1]
            if in_0 + in_1 == 0:
                continue
            arriving[a, b, 0] = arriving[a, b, 1] = 0
            pass_0, again_0 = _idle_dice(graph, a, b)
            pass_1, again_1 = _idle_dice(graph, b, a)
            rolls_0 = (in_0 * (6 - again_1) + pass_1 * in_1) / ((6 - again_0) * (6 - again_1) - pass_0 * pass_1)
            rolls_1 = (in_1 + pass_0 * rolls_0) / (6 - again_1)
            visits[a, b] += rolls_0
            _push_moves(graph, first, arriving, rolls_0, int64(0), a, b)
            _push_moves(graph, second, arriving, rolls_1, int64(1), b, a)


@helper
def _push_moves(
    graph: Graph, policy: Policy, arriving: np.ndarray, rolls: float, side: int, mover: int, other: int
) -> None:
    """Share a side's expected `rolls` in one position among the positions that its moves lead to."""
    for roll in range(1, 7):
        slot = 6 * mover + roll - 1
        count = _count_legal(graph, slot, other)
        to_roll = side if rolls_again(graph.tables[0], roll, count > 0) else 1 - side
        for index in range(graph.starts[slot], graph.starts[slot + 1]):
            move = graph.moves[index]
            rival = graph.after_landing[move.landing, other]
            if rival == _FORBIDDEN or move.wins:
                continue
            first, second = (rival, move.after) if side else (move.after, rival)
            if count == 1 or policy.mode == UNIFORM:
                arriving[first, second, to_roll] += rolls / (6 * count)
            elif move.action == policy.actions[mover, other, roll - 1]:
                arriving[first, second, to_roll] += rolls / 6


@helper
def _idle_dice(graph: Graph, mover: int, other: int) -> tuple[int, int]:
    """Of the dice that have no legal move, how many pass the turn and how many only roll again."""
    passes = repeats = 0
    for roll in range(1, 7):
        count = _count_legal(graph, 6 * mover + roll - 1, other)
        if count == 0:
            again = rolls_again(graph.tables[0], roll, count > 0)
            repeats, passes = repeats + again, passes + (not again)
    return passes, repeats


@helper
def _count_legal(graph: Graph, slot: int, other: int) -> int:
    count = 0
    for index in range(graph.starts[slot], graph.starts[slot + 1]):
        count += graph.after_landing[graph.moves[index].landing, other] != _FORBIDDEN
    return count
