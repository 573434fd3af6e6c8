"""The two-player game as a graph. A position is two hands and who is to roll.

Two players always sit opposite each other, so one set of tables serves both.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import psutil

from aggravation_env.board import BASE, Board
from aggravation_env.engine.hands import all_hands, hand_count, hand_index_after, load_hand
from aggravation_env.engine.jit import kernel, lowest_bit
from aggravation_env.engine.layout import GAME, NOBODY
from aggravation_env.engine.moves import endpoints, is_protected, legal_actions, show_roll, wide
from aggravation_env.engine.tables import tables_for
from aggravation_env.rules import Rules

FORBIDDEN = -1
MOVE = np.dtype([("hand", "i4"), ("action", "i1"), ("landing", "i1"), ("wins", "?")], align=True)
BYTES_TO_SOLVE, BYTES_TO_GRADE = 21, 72  # for each pair of hands
_DECISIONS_AT_ONCE = 1 << 15


class Graph(NamedTuple):
    """In the order in which kernels take them."""

    tables: np.ndarray
    starts: np.ndarray  # [6 * hand + roll - 1]: where its moves on an empty board begin
    moves: np.ndarray  # `landing` is the target as the rival numbers it, or Base if the rival cannot be there
    after_landing: np.ndarray  # [landing, hand]: the hand after the rival lands there, or FORBIDDEN
    live: np.ndarray  # [hand, hand]: whether they make an unfinished position
    hands: np.ndarray


def require_solvable(rules: Rules, bytes_per_pair: int = BYTES_TO_SOLVE) -> None:
    if rules.players != 2:
        raise ValueError(
            f"Only two players can be solved, not {rules.players}: with more, a player can decide which rival "
            "wins, so a position has no single value. Use --players 2 --marbles 2."
        )
    pairs, available = hand_count(rules) ** 2, _available_memory()
    if pairs * bytes_per_pair > available:
        raise ValueError(
            f"{rules!r} is too large: {pairs:,} positions need {pairs * bytes_per_pair / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:.1f} GB is free. Use fewer marbles: --marbles 2 or 1."
        )


def _available_memory() -> int:
    available = psutil.virtual_memory().available
    try:  # a container's limit is not in the machine's figures
        with open("/sys/fs/cgroup/memory.max") as limit:
            return min(available, int(limit.read()))
    except (OSError, ValueError):
        return available


@kernel
def _list_moves(
    tables_array: np.ndarray,
    scratch: np.ndarray,
    hands: np.ndarray,
    starts: np.ndarray,
    moves: np.ndarray,
    after_landing: np.ndarray,
) -> None:
    tables, game, player, count = tables_array[0], scratch[0], wide(0), 0
    for hand in range(len(hands)):
        load_hand(tables, game, player, hands, hand)
        for roll in range(1, 7):
            legal = legal_actions(tables, game, player, roll)
            while legal:
                move, action = moves[count], lowest_bit(legal)
                legal &= legal - 1
                source, target = endpoints(tables, game, player, roll, action)
                move.hand, move.action = hand_index_after(tables, game, player, source, target), action
                move.landing = max(tables.seen_by[player, target, 1], BASE)
                count += 1
            starts[6 * hand + roll] = count
        for slot in range(tables.marbles):
            hole = wide(hands[hand, slot])
            after = hand_index_after(tables, game, player, hole, wide(BASE))
            after_landing[hole, hand] = FORBIDDEN if is_protected(tables, hole) else after


@functools.lru_cache(maxsize=2)
def graph_of(rules: Rules) -> Graph:
    tables, (hands, possible) = tables_for(rules), all_hands(rules)
    count = len(hands)
    starts, moves = np.zeros(6 * count + 1, np.int64), np.zeros(6 * count * rules.num_actions, MOVE)
    after_landing = np.tile(np.arange(count, dtype=np.int32), (len(Board(rules).holes), 1))
    _list_moves(tables, np.zeros(1, GAME), hands, starts, moves, after_landing)
    moves = moves[: starts[-1]].copy()
    finished = tables[0]["is_home"][hands].all(axis=1)
    moves["wins"] = finished[moves["hand"]]
    racing = possible & ~finished
    live = racing[:, None] & racing
    for ours in hands.T:
        for theirs in hands.T:
            live &= tables[0]["seen_by"][0, ours, 1][:, None] != theirs
    return Graph(tables, starts, moves, after_landing, live, hands)


@kernel
def _list_decisions(
    tables: np.ndarray, live: np.ndarray, hands: np.ndarray, pair: int, games: np.ndarray, where: np.ndarray
) -> tuple[int, int]:
    count = 0
    while pair < live.size and count + 6 <= len(games):
        mover, other = divmod(pair, len(hands))
        if live[mover, other]:
            for roll in range(1, 7):
                game = games[count]
                load_hand(tables[0], game, wide(0), hands, mover)
                load_hand(tables[0], game, wide(1), hands, other)
                show_roll(tables[0], game, roll)
                game.winner, where[count] = NOBODY, 6 * pair + roll - 1
                count += game.legal & (game.legal - 1) != 0
        pair += 1
    return pair, count


def decisions(graph: Graph, pairs: range) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the positions in which player 0 has a choice, and their flat indices [mover, other, die]."""
    pair = pairs.start
    while pair < pairs.stop:
        games, where = np.zeros(_DECISIONS_AT_ONCE, GAME), np.empty(_DECISIONS_AT_ONCE, np.int64)
        pair, count = _list_decisions(graph.tables, graph.live, graph.hands, pair, games, where)
        if count := int(np.searchsorted(where[:count], 6 * pairs.stop)):
            yield games[:count], where[:count]
