"""Marble sets, and the rolls that each needs to get Home when it is alone on the board.

A marble set is the holes of one player's marbles. Each has an index, and good moves lead to higher ones.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
import threading

import numpy as np

from ...board import BASE, Board
from ...formats.tensor_file import TABLE, read_tensor_file, write_tensor_file
from ...rules import Rules
from ...util.checks import InputError
from ..intrinsics import lowest_bit
from ..jit import helper, int64, kernel
from ..layout import GAME, SHORT_LOOP, GameRecord, Tables
from ..moves import endpoints, holes_after, in_order, is_finished, legal_actions, unblocked_routes
from ..numba_private import cache_folder
from ..tables import tables_for
from .tactics import rolls_left

_SOLITAIRE_LOCK = threading.Lock()


@helper
def _index(tables: Tables, first: int, second: int, third: int, fourth: int) -> int:
    """The rank of a multiset of holes. Unused slots hold 0, sort first, and have no rank terms."""
    order, terms = tables.order, tables.rank_term
    a, b, c, d = in_order(int64(order[first]), int64(order[second]), int64(order[third]), int64(order[fourth]))
    return terms[0, np.uint64(a)] + terms[1, np.uint64(b)] + terms[2, np.uint64(c)] + terms[3, np.uint64(d)]


@helper
def set_index(tables: Tables, game: GameRecord, player: int) -> int:
    holes = game.marbles[np.uint64(player)]
    return _index(tables, holes[0], holes[1], holes[2], holes[3])


@helper
def set_index_after(tables: Tables, game: GameRecord, player: int, source: int, target: int) -> int:
    """The index of a player's marble set once its marble on `source` is on `target`."""
    a, b, c, d = holes_after(game, player, source, target)
    return _index(tables, np.uint8(a), np.uint8(b), np.uint8(c), np.uint8(d))  # type: ignore[arg-type]


@helper
def solo_rolls(tables: Tables, game: GameRecord, player: int) -> float:
    """The rolls that a player's marbles need to get Home, alone on the board. It needs `racing_tables`."""
    return tables.solitaire[np.uint64(set_index(tables, game, player))]


@helper
def solo_rolls_after(tables: Tables, game: GameRecord, player: int, source: int, target: int) -> float:
    return tables.solitaire[np.uint64(set_index_after(tables, game, player, source, target))]


def set_count(rules: Rules) -> int:
    return math.comb(len(Board(rules).holes) + rules.marbles - 1, rules.marbles)


def all_marble_sets(rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    """Every marble set by index as sorted holes, and whether it can exist."""
    board = Board(rules)
    count = len(board.holes)
    orders = np.arange(count, dtype=np.int8)[:, None]
    for size in range(1, rules.marbles):
        # The sets whose top marble is at most `top` are a prefix of those with one marble fewer.
        lengths = [math.comb(top + size, size) for top in range(count)]
        tops = np.repeat(np.arange(count, dtype=np.int8), lengths)
        orders = np.column_stack([np.concatenate([orders[:length] for length in lengths]), tops])
    hole_of = np.argsort(tables_for(rules)[0]["order"][:count]).astype(np.int8)
    sets = hole_of[orders]
    with_center = np.flatnonzero(functools.reduce(np.logical_or, (sets == board.center).T))
    sets[with_center] = np.sort(sets[with_center], axis=1)
    possible = np.ones(len(sets), bool)
    for slot in range(1, rules.marbles):
        possible &= (sets[:, slot] == BASE) | (sets[:, slot] != sets[:, slot - 1])
    if not rules.shortcuts:
        possible[with_center] = False
    return sets, possible


@helper
def load_set(tables: Tables, game: GameRecord, player: int, sets: np.ndarray, index: int) -> None:
    for slot in range(tables.marbles & SHORT_LOOP):
        game.marbles[player, slot] = sets[index, slot]


@functools.lru_cache(maxsize=64)
def racing_tables(rules: Rules) -> np.ndarray:
    """The tables with `solitaire` filled in: the rolls that each marble set needs alone on the board, with good play.

    Observations and value networks read it, so a change to it needs new versions of both.
    """
    tables = tables_for(rules)
    with _SOLITAIRE_LOCK:
        if not tables["solitaire"][0, 0]:
            # Only options that cannot matter to a lone player are reset, so that more rules share one table.
            alone = rules.replace(players=2, arms=rules.arms, teams=None, safe_stars=False, unused_six_rolls_again=True)
            tables["solitaire"][0, : set_count(rules)] = _solitaire(alone)
    return tables


@functools.lru_cache(maxsize=8)
def _solitaire(rules: Rules) -> np.ndarray:
    """The table takes long to work out, so it is kept on disk beside the machine code that made it."""
    folder = cache_folder(_sweep_solitaire)
    if folder is None:
        return _work_out_solitaire(rules)
    # The kernel's name ends with a digest of its source, so a table from other code is never read.
    about = {"kernel": _sweep_solitaire.__qualname__, "rules": repr(rules)}
    path = folder / f"{about['kernel']}-{hashlib.sha256(repr(rules).encode()).hexdigest()[:12]}.table"
    with contextlib.suppress(OSError, InputError):
        stored = read_tensor_file(path, TABLE)
        if stored.intact and stored.about == about:
            return stored.tensors["table"]
    table = _work_out_solitaire(rules)
    with contextlib.suppress(OSError):
        write_tensor_file(path, TABLE, about, {"table": table})
    return table


def _work_out_solitaire(rules: Rules) -> np.ndarray:
    left = np.empty(set_count(rules), np.float32)
    _sweep_solitaire(tables_for(rules), np.zeros(1, GAME), *all_marble_sets(rules), left)
    return left


@kernel
def _sweep_solitaire(
    tables_array: np.ndarray, scratch: np.ndarray, sets: np.ndarray, possible: np.ndarray, left: np.ndarray
) -> None:
    """Value iteration. Only moves away from Home lead to lower indices, so two sweeps from the top come very close."""
    tables, game, player = tables_array[0], scratch[0], int64(0)
    for index in range(len(sets)):
        load_set(tables, game, player, sets, index)
        left[index] = 0.0 if is_finished(tables, game, player) else 20.0 + rolls_left(tables, game, player)
    for _ in range(2):
        for index in range(len(sets) - 1, -1, -1):
            if possible[index] and left[index] > 0:
                load_set(tables, game, player, sets, index)
                total, usable, routes = 6.0, 0, unblocked_routes(tables, game, player)
                for roll in range(1, 7):
                    legal, best = legal_actions(tables, game, player, routes, roll), np.inf
                    usable += legal != 0
                    while legal:
                        source, target = endpoints(tables, game, player, roll, lowest_bit(legal))
                        legal &= legal - 1
                        after = left[set_index_after(tables, game, player, source, target)]
                        best = after if after < best else best
                    total += best if best < np.inf else 0.0
                left[index] = total / usable
