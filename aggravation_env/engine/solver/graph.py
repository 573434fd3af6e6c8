"""The two-player game as a graph. A position is two marble sets and who is to roll.

Two players always sit opposite each other, so one set of tables serves both.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...board import BASE, Board
from ...rules import Rules
from ..jit import kernel, lowest_bit
from ..layout import GAME, NOBODY
from ..marble_sets import all_marble_sets, load_set, set_index, set_index_after
from ..moves import endpoints, has_choice, int64, is_protected, legal_actions, show_roll, unblocked_routes
from ..tables import tables_for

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
