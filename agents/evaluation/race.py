"""The built-in value estimate: cheap, and defined for all rules.

A side's strength falls with the rolls that its marbles would need alone on the board, and its chance is
its share of all strengths.
"""

from __future__ import annotations

import numpy as np

from aggravation_env.board import BASE
from aggravation_env.engine.hands import racing_tables, solo_rolls, solo_rolls_after
from aggravation_env.engine.jit import helper, kernel, lowest_bit
from aggravation_env.engine.layout import MAX_PLAYERS, NOBODY, State, Tables
from aggravation_env.engine.moves import endpoints, legal_actions, occupant, rolls_again, wide
from aggravation_env.lookahead import Estimator
from aggravation_env.rules import Rules

_STEPS_PER_ROLL = 32
_ROLLS_PER_TURN = 1.2
_STEEPNESS, _POWER = 1.5, 0.45  # strength = exp(-steepness * rolls ** power); fitted for the least variance


@helper
def _sum_rolls(tables: Tables, game: State, own: np.ndarray, left: np.ndarray) -> None:
    """Each player's rolls in `own`, and each side's in `left`."""
    for side in range(tables.sides):
        left[side] = 0
    for player in range(tables.players):
        own[player] = solo_rolls(tables, game, player)
        left[tables.side[player]] += own[player]


@helper
def _chance(tables: Tables, left: np.ndarray, strength: np.ndarray, to_roll: int, wanted: int) -> float:
    total = mine = wait = 0.0
    side, step = to_roll, _ROLLS_PER_TURN / tables.sides
    for _ in range(tables.sides):
        value = strength[min(int(max(left[side] + wait, 0.0) * _STEPS_PER_ROLL), len(strength) - 1)]
        total += value
        mine = value if side == wanted else mine
        side, wait = side + 1 if side + 1 < tables.sides else 0, wait + step
    return mine / total


@kernel
def _estimate(
    tables: np.ndarray,
    games: np.ndarray,
    strength: np.ndarray,
    own: np.ndarray,
    left: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(games)):
        _sum_rolls(tables[0], games[row], own, left)
        for side in range(tables[0].sides):
            out[row, side] = _chance(tables[0], left, strength, wide(tables[0].side[games[row].player]), side)


@kernel
def _luck(
    tables_array: np.ndarray,
    games: np.ndarray,
    strength: np.ndarray,
    own: np.ndarray,
    left: np.ndarray,
    out: np.ndarray,
) -> None:
    tables = tables_array[0]
    for row in range(len(games)):
        game = games[row]
        owner, judged = wide(game.owner), wide(tables.side[game.seat])
        side = wide(tables.side[owner])
        _sum_rolls(tables, game, own, left)
        luck = 0.0
        for roll in range(1, 7):
            legal = legal_actions(tables, game, owner, roll)
            to_roll = (
                side if rolls_again(tables, roll, legal != 0) else side + 1 if side + 1 < tables.sides else 0
            )
            best, gain, loss, hit_side = -np.inf, 0.0, 0.0, side
            while legal:
                source, target = endpoints(tables, game, owner, roll, lowest_bit(legal))
                legal &= legal - 1
                gained = own[owner] - solo_rolls_after(tables, game, owner, source, target)
                victim, lost, loser = occupant(tables, game, owner, target), 0.0, side
                if victim != NOBODY:
                    theirs, loser = wide(tables.seen_by[owner, target, victim]), wide(tables.side[victim])
                    lost = solo_rolls_after(tables, game, victim, theirs, wide(BASE)) - own[victim]
                score = gained + (-lost if loser == side else lost / (tables.sides - 1))
                if score > best:
                    best, gain, loss, hit_side = score, gained, lost, loser
            before, hit_before = left[side], left[hit_side]
            left[side] -= gain
            left[hit_side] += loss
            value = (
                1.0 * (side == judged)
                if left[side] < 0.01
                else _chance(tables, left, strength, to_roll, judged)
            )
            left[hit_side], left[side] = hit_before, before
            luck += value * ((roll == game.roll) - 1 / 6)
        out[row] = luck


class RaceEstimate(Estimator):
    name = "race"

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        longest = 2 * float(racing_tables(rules)["solitaire"][0, 0]) * rules.players / rules.sides
        rolls = (np.arange(int(longest * _STEPS_PER_ROLL)) + 0.5) / _STEPS_PER_ROLL
        self._strength = np.exp(-_STEEPNESS * rolls**_POWER).astype(np.float32)

    def _run(self, compiled: object, games: np.ndarray, out: np.ndarray) -> np.ndarray:
        assert callable(compiled)
        scratch = np.empty((2, MAX_PLAYERS), np.float32)
        compiled(racing_tables(self.rules), games, self._strength, *scratch, out)
        return out

    def estimate(self, games: np.ndarray) -> np.ndarray:
        return self._run(_estimate, games, np.empty((len(games), self.rules.sides), np.float32))

    def luck(self, games: np.ndarray) -> np.ndarray:
        """As `luck.luck_of`, several times faster: it updates the sums instead of making each move."""
        return self._run(_luck, games, np.empty(len(games)))
