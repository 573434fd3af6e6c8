"""A hand is one player's marbles. Each has an index, and good moves lead to higher ones."""

from __future__ import annotations

import functools
import math
import threading

import numpy as np

from ..board import BASE, Board
from ..rules import Rules
from .jit import helper, kernel, lowest_bit
from .layout import GAME, State, Tables
from .moves import endpoints, is_finished, legal_actions, wide
from .tables import tables_for
from .tactics import rolls_left


@helper
def _index(tables: Tables, first: int, second: int, third: int, fourth: int) -> int:
    """The rank of a multiset of holes. Unused slots hold 0, sort first, and have no rank terms."""
    a, b, c, d = tables.order[first], tables.order[second], tables.order[third], tables.order[fourth]
    a, b, c, d = min(a, b), max(a, b), min(c, d), max(c, d)
    a, b, c, d = min(a, c), min(b, d), max(a, c), max(b, d)
    terms = tables.rank_term
    return terms[0, a] + terms[1, min(b, c)] + terms[2, max(b, c)] + terms[3, d]


@helper
def hand_index(tables: Tables, game: State, player: int) -> int:
    holes = game.marbles
    return _index(tables, holes[player, 0], holes[player, 1], holes[player, 2], holes[player, 3])


@helper
def hand_index_after(tables: Tables, game: State, player: int, source: int, target: int) -> int:
    """The index of a player's hand once its marble on `source` is on `target`."""
    holes = game.marbles
    a, b, c, d = (
        wide(holes[player, 0]),
        wide(holes[player, 1]),
        wide(holes[player, 2]),
        wide(holes[player, 3]),
    )
    return _index(
        tables,
        target if a == source else a,
        target if b == source and a != source else b,
        target if c == source and b != source and a != source else c,
        target if d == source and c != source and b != source and a != source else d,
    )


@helper
def solo_rolls(tables: Tables, game: State, player: int) -> float:
    return tables.solitaire[hand_index(tables, game, player)]


@helper
def solo_rolls_after(tables: Tables, game: State, player: int, source: int, target: int) -> float:
    return tables.solitaire[hand_index_after(tables, game, player, source, target)]


def hand_count(rules: Rules) -> int:
    return math.comb(len(Board(rules).holes) + rules.marbles - 1, rules.marbles)


def all_hands(rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    """Every hand by index as sorted holes, and whether it can exist."""
    board = Board(rules)
    count = len(board.holes)
    orders = np.arange(count, dtype=np.int8)[:, None]
    for size in range(1, rules.marbles):
        # The hands whose top marble is at most `top` are a prefix of those with one marble fewer.
        lengths = [math.comb(top + size, size) for top in range(count)]
        tops = np.repeat(np.arange(count, dtype=np.int8), lengths)
        orders = np.column_stack([np.concatenate([orders[:length] for length in lengths]), tops])
    hole_of = np.argsort(tables_for(rules)[0]["order"][:count]).astype(np.int8)
    hands = hole_of[orders]
    with_center = np.flatnonzero(functools.reduce(np.logical_or, (hands == board.center).T))
    hands[with_center] = np.sort(hands[with_center], axis=1)
    possible = np.ones(len(hands), bool)
    for slot in range(1, rules.marbles):
        possible &= (hands[:, slot] == BASE) | (hands[:, slot] != hands[:, slot - 1])
    if not rules.shortcuts:
        possible[with_center] = False
    return hands, possible


@helper
def load_hand(tables: Tables, game: State, player: int, hands: np.ndarray, index: int) -> None:
    for slot in range(tables.marbles):
        game.marbles[player, slot] = hands[index, slot]


@kernel
def _sweep_solitaire(
    tables_array: np.ndarray, scratch: np.ndarray, hands: np.ndarray, possible: np.ndarray, left: np.ndarray
) -> None:
    tables, game, player = tables_array[0], scratch[0], wide(0)
    for index in range(len(hands)):
        load_hand(tables, game, player, hands, index)
        left[index] = 0.0 if is_finished(tables, game, player) else 20.0 + rolls_left(tables, game, player)
    for _ in range(2):
        for index in range(len(hands) - 1, -1, -1):
            if possible[index] and left[index] > 0:
                load_hand(tables, game, player, hands, index)
                total, usable = 6.0, 0
                for roll in range(1, 7):
                    legal, best = legal_actions(tables, game, player, roll), np.inf
                    usable += legal != 0
                    while legal:
                        source, target = endpoints(tables, game, player, roll, lowest_bit(legal))
                        legal &= legal - 1
                        best = min(best, left[hand_index_after(tables, game, player, source, target)])
                    total += best if best < np.inf else 0.0
                left[index] = total / usable


_SOLITAIRE_LOCK = threading.Lock()


def racing_tables(rules: Rules) -> np.ndarray:
    """The tables with `solitaire` filled in: the rolls that each hand needs alone on the board, with good play.

    Only moves away from Home lead to lower indices, so two sweeps from the top come very close. Observations
    and value networks read the result: changing it needs new versions of both.
    """
    tables = tables_for(rules)
    with _SOLITAIRE_LOCK:
        if not tables["solitaire"][0, 0]:
            alone = Rules(2, rules.arms, rules.marbles, rules.star_exit, rules.center_exit, rules.shortcuts)
            tables["solitaire"][0, : hand_count(rules)] = _solitaire(alone)
    return tables


@functools.lru_cache(maxsize=8)
def _solitaire(rules: Rules) -> np.ndarray:
    left = np.empty(hand_count(rules), np.float32)
    _sweep_solitaire(tables_for(rules), np.zeros(1, GAME), *all_hands(rules), left)
    return left
