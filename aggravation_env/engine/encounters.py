"""What one marble can expect to lose to one rival marble, now and in the turns to come.

Each of the two races on as if it were alone, by its quickest route. The observation "marbles" reads these tables, so
a change to them needs a new version of it.
"""

from __future__ import annotations

import functools
import threading

import numpy as np

from ..board import BASE, Board, translate_holes
from ..rules import Rules
from .layout import Tables
from .marble_sets import racing_tables
from .tables import tables_for

_TURNS = 32  # by then nearly every marble is Home
_SLOW = 0.4  # the share of turns in which a marble moves while its player prefers another
_LOCK = threading.Lock()


@functools.lru_cache(maxsize=64)
def encounter_tables(rules: Rules) -> np.ndarray:
    """The `racing_tables`, with `encounters` filled in too."""
    tables = racing_tables(rules)
    with _LOCK:
        if not tables["has_encounters"][0]:
            # With a player on every arm, so that all tables on one board share the work.
            full = rules.replace(
                players=rules.arms, arms=rules.arms, marbles=1, teams=None, unused_six_rolls_again=True
            )
            holes = len(Board(rules).holes)
            for gap in set(tables["seat_gap"].ravel().tolist()) - {0}:
                tables["encounters"][0, gap, :, :holes, :holes] = _encounters(full, gap)
            tables["has_encounters"] = True
    return tables


@functools.lru_cache(maxsize=96)
def _encounters(rules: Rules, gap: int) -> np.ndarray:
    """[whether the rival rolls first, hole, rival's hole, horizon], for a rival that sits `gap` arms further on."""
    tables, holes = tables_for(rules)[0], np.array(Board(rules).holes)
    theirs = translate_holes(rules, holes, 0, gap)
    hit = np.where(theirs > BASE, tables["lone_hit_chance"][holes][:, theirs], 0).T.astype(np.float64)
    at_stake = 0.1 + np.maximum(tables["stake"][holes], 0) / tables["rolls_left"][BASE]
    stay, race = np.eye(len(holes)), _one_turn(tables, len(holes))
    dawdle = _SLOW * race + (1 - _SLOW) * stay

    def by_turn(own: np.ndarray, rival: np.ndarray) -> np.ndarray:
        """[turn, whether the rival rolls first, hole, rival's hole]: the expected loss in each of the rival's turns."""
        loss = hit * at_stake[:, None]
        losses = [np.stack([own @ loss, loss])]
        while len(losses) < _TURNS:
            losses.append(own @ losses[-1] @ rival.T)
        return np.array(losses)

    def discounted(losses: np.ndarray, discount: float) -> np.ndarray:
        return np.tensordot(discount ** np.arange(_TURNS), losses, 1)

    racing = by_turn(race, race)
    horizons = [  # in the order of HORIZONS, and scaled to be about 1 at most
        4 * np.stack([hit, hit]),
        4 * racing[0],
        4 * racing[1],
        3 * racing[2:4].sum(axis=0),
        2 * racing[4:].sum(axis=0),
        2 * discounted(by_turn(dawdle, race), 0.85),
        1.5 * discounted(by_turn(stay, race), 0.7),
        2 * discounted(by_turn(race, dawdle), 0.85),
    ]
    return np.stack(horizons, axis=-1).astype(np.float32)


def _one_turn(tables: Tables, holes: int) -> np.ndarray:
    """[hole, hole]: where a lone marble stands after one turn, the extra rolls of sixes included."""
    targets = tables["target"][1:, :holes]
    rolls_left = np.where(targets > BASE, tables["rolls_left"][targets], np.inf)
    quickest = np.take_along_axis(targets, rolls_left.argmin(axis=2)[..., None], axis=2)[..., 0]
    by_roll = np.eye(holes)[np.where(quickest > BASE, quickest, np.arange(holes))] / 6
    return np.linalg.solve(np.eye(holes) - by_roll[5], by_roll[:5].sum(axis=0))
