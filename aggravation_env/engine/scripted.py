"""The scripted opponents. Each scores a move, and the legal move with the best score is played.

To add one, write a function here with `@scripted`. Its name becomes the player's name.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .features.tactics import damage, exposure, finishes, gain, home_gap, stake
from .intrinsics import lowest_bit
from .jit import helper, int64, kernel, subroutine
from .layout import GameRecord, Tables
from .moves import endpoints, random_action

Score = Callable[[Tables, GameRecord, int, int, int], float]

RANDOM = 0
_SCORES: list[Score] = []


def scripted(score: Score) -> Score:
    _SCORES.append(subroutine(score))
    return score


@scripted
def furthest(tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> float:
    """Moves the marble nearest Home, as far as it can. The center counts as just short of the last star."""
    return 100.0 * tables.order[source] + tables.order[target]


@scripted
def racer(tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> float:
    """Leaves itself the fewest expected rolls, and fills Home from its far end."""
    if finishes(tables, game, owner, source, target):
        return 1e6
    gaps_closed = home_gap(tables, game, owner, source) - home_gap(tables, game, owner, target)
    return gain(tables, source, target) + 0.5 * gaps_closed


@scripted
def hunter(tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> float:
    """Aggravates whenever it can, the costliest marble first, and otherwise races."""
    hit = damage(tables, game, owner, target)
    return 100.0 * hit + racer(tables, game, owner, source, target)


@scripted
def careful(tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> float:
    """Races, less the chance of being hit times the rolls that a hit would cost."""
    danger_left, danger_entered, _ = exposure(tables, game, owner, source, target)
    risk_left, risk_entered = danger_left * stake(tables, source), danger_entered * stake(tables, target)
    return racer(tables, game, owner, source, target) + risk_left - risk_entered


@scripted
def expert(tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> float:
    """Is careful, and counts the rolls that a hit costs a rival, shared among the rival sides."""
    hit = damage(tables, game, owner, target)
    return careful(tables, game, owner, source, target) + (hit if hit < 0 else hit / (tables.sides - 1))


# A player's code is its place here.
SCRIPTED = ("random", *(score.__name__ for score in _SCORES))


def _scoring_from(code: int) -> Callable[..., float]:
    """A compiled function that scores a move for the player `wanted`, whose code is `code` or higher.

    Compiled code cannot index a list of functions, so this builds a chain of `if`s.
    """
    score = _SCORES[code - 1]
    later: Any = _scoring_from(code + 1) if code < len(_SCORES) else None

    def last(wanted: int, tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> float:
        return score(tables, game, owner, source, target)

    def link(wanted: int, tables: Tables, game: GameRecord, owner: int, source: int, target: int) -> float:
        if wanted == code:
            return score(tables, game, owner, source, target)
        return later(wanted, tables, game, owner, source, target)

    return helper(link if later else last)


_score = _scoring_from(RANDOM + 1)


@subroutine
def _best_action(tables: Tables, game: GameRecord, code: int) -> int:
    owner, legal = int64(game.owner), int64(game.legal)
    best, best_score = 0, -np.inf
    while legal:
        action = lowest_bit(legal)
        legal &= legal - 1
        source, target = endpoints(tables, game, owner, int64(game.roll), action)
        score = _score(code, tables, game, owner, source, target)
        if score >= best_score:
            best, best_score = action, score
    return best


@helper
def scripted_action(tables: Tables, game: GameRecord, code: int) -> int:
    """The action of a scripted player that has a choice. Ties go to the highest action."""
    return random_action(game) if code == RANDOM else _best_action(tables, game, code)


@kernel
def scripted_actions(tables: np.ndarray, games: np.ndarray, code: int, out: np.ndarray) -> None:
    for row in range(len(games)):
        out[row] = scripted_action(tables[0], games[row], code)
