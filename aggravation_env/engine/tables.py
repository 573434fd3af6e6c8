"""The lookup tables of a set of rules, made from the paths of `board.py`. `layout.py` describes each table."""

from __future__ import annotations

import functools
import math

import numpy as np

from ..board import BASE, ROLLS, Board, translate_holes
from ..rules import Rules
from .layout import MAX_MARBLES, TABLES, Tables


@functools.lru_cache(maxsize=64)
def tables_for(rules: Rules) -> np.ndarray:
    """A TABLES array of one element. It is shared, so never write to it.

    Two large tables are filled in later, on demand: `solitaire` by `racing_tables`, `encounters` by `encounter_tables`.
    """
    array = np.zeros(1, TABLES)
    tables, board = array[0], Board(rules)
    for name in ("players", "sides", "marbles", "safe_stars", "unused_six_rolls_again"):
        tables[name] = getattr(rules, name)
    tables["routes"], tables["home"], tables["center"] = rules.arms + 1, board.home, board.center
    tables["seat_spacings"] = seat_spacings(rules)
    tables["side"][: rules.players] = np.arange(rules.players) % rules.sides
    tables["seat_gap"][: rules.players, : rules.players] = -np.subtract.outer(rules.seats, rules.seats) % rules.arms
    actions = np.arange(rules.num_actions)
    tables["marble_of"][actions], tables["route_of"][actions] = divmod(actions, rules.arms + 1)
    tables["is_star"][board.stars] = True
    tables["is_home"][board.home : board.center] = True
    for fill in (_fill_paths, _fill_seen_by, _fill_rolls_left, _fill_reach, _fill_ranks):
        fill(tables, board)
    return array


def seat_spacings(rules: Rules) -> int:
    """After how many players the gaps between seats repeat: 1 where the seats are even."""
    gaps = np.diff([*rules.seats, rules.arms]).tolist()
    return next(shift for shift in range(1, rules.players + 1) if gaps[shift:] + gaps[:shift] == gaps)


def _fill_paths(tables: Tables, board: Board) -> None:
    open_routes, target = tables["open_routes"], tables["target"]
    for roll in ROLLS:
        for hole in board.holes:
            for route, path in board.paths(hole, roll):
                target[roll, hole, route] = path[-1]
                open_routes[hole] |= (bit := 1 << 8 * roll + route)
                open_routes[hole, list(path)] &= ~bit


def _fill_seen_by(tables: Tables, board: Board) -> None:
    seen_by = tables["seen_by"]
    seen_by[:] = -1
    players, holes = np.arange(board.rules.players), np.array(board.holes)
    translated = translate_holes(board.rules, holes[:, None], players[:, None, None], players)
    translated[players, :, players] = -1  # nobody meets its own marbles
    seen_by[: len(players), : len(holes), : len(players)] = translated
    rivals = tables["side"][:, None, None] != tables["side"]
    tables["seen_by_rival"] = np.where(rivals & (seen_by >= 0), seen_by, BASE)


def _fill_rolls_left(tables: Tables, board: Board) -> None:
    """The expected rolls that take a lone marble Home from each hole, by value iteration."""
    target = tables["target"][1:].astype(np.intp)
    stuck = ~target.any(axis=2)
    # Give each missing route the target of a real one, or the hole itself, so that a plain minimum works.
    filler = np.where(stuck, np.arange(target.shape[1]), target.max(axis=2))
    target = np.where(target > 0, target, filler[..., None])[:, board.holes].transpose(2, 0, 1).copy()
    racing = 1 - tables["is_home"][board.holes]
    left, change = np.zeros(len(board.holes)), 1.0
    while change > 1e-9:
        updated = racing * (1 + left[target].min(axis=0).mean(axis=0))
        left, change = updated, np.abs(updated - left).max()
    tables["rolls_left"][board.holes] = left
    tables["stake"] = tables["rolls_left"][BASE] - tables["rolls_left"]


def _fill_reach(tables: Tables, board: Board) -> None:
    """Which rolls take a marble from one hole to another, at once or after a six, and the chance of that."""
    rolls, holes, routes = np.nonzero(tables["target"])
    targets = tables["target"][rolls, holes, routes]
    direct = np.zeros_like(tables["reach"])
    np.bitwise_or.at(direct, (targets, holes), (1 << (rolls - 1)).astype(direct.dtype))
    reach = tables["reach"]
    reach[:] = direct
    for hole, target in zip(holes[rolls == 6], targets[rolls == 6], strict=True):
        reach[:, hole] |= direct[:, target] << 6
    if board.rules.safe_stars:
        reach[board.stars] = 0
    bits = np.arange(len(tables["hit_chance"]))
    now, after_six = bits & 63, (bits | bits >> 6) & 63
    rolls_in = np.array([rolls.bit_count() for rolls in range(64)])
    tables["hit_chance"] = rolls_in[now] / 6 + (now < 32) * rolls_in[after_six] / 36
    tables["lone_hit_chance"] = tables["hit_chance"][reach.T]


def _fill_ranks(tables: Tables, board: Board) -> None:
    """The terms that number the sets of one player's holes, in the combinatorial number system."""
    last_star = board.stars[-1]
    ranked = [*range(last_star), board.center, *range(last_star, board.center)]
    tables["order"][ranked] = board.holes
    unused = MAX_MARBLES - board.rules.marbles
    for slot in range(board.rules.marbles):
        terms = [math.comb(order + slot, slot + 1) for order in board.holes]
        tables["rank_term"][unused + slot, board.holes] = terms
