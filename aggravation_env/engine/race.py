"""The value estimate `race`: cheap, and defined for all rules.

A side's strength falls with the rolls that its marbles would need alone on the board, and with its wait for
the die. Its chance is its share of all strengths.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..board import BASE
from ..rules import Rules
from .jit import helper, kernel, lowest_bit
from .layout import MAX_HOLES, MAX_PLAYERS, GameRecord, Tables
from .marble_sets import solo_rolls, solo_rolls_after
from .moves import endpoints, int64, legal_actions, rolls_again, unblocked_routes

_STEPS_PER_ROLL, _STEPS = 16, 4096
_ROLLS_PER_TURN = 1.2
_STEEPNESS, _POWER = 3.3, 0.3  # strength = exp(-steepness * rolls ** power); chosen for a small variance

_RACE = np.dtype(
    [
        ("strength", "f4", (MAX_PLAYERS, _STEPS)),  # [places after the side to roll, rolls left]
        ("own", "f4", MAX_PLAYERS),  # rolls left, by player
        ("left", "f4", MAX_PLAYERS),  # and by side
        ("occupant", "u1", MAX_HOLES + 1),  # by the mover's holes: 1 + the player there, or 0
    ],
    align=True,
)


@helper
def _sum_rolls(tables: Tables, game: GameRecord, race: Any) -> None:
    for side in range(MAX_PLAYERS):
        race.left[side] = 0
    for player in range(tables.players):
        race.own[player] = solo_rolls(tables, game, player)
        race.left[tables.side[player]] += race.own[player]


@helper
def _strength(tables: Tables, race: Any, side: int, to_roll: int, rolls: float) -> float:
    wait = side - to_roll + (tables.sides if side < to_roll else 0)
    return race.strength[np.uint64(wait), np.uint64(min(max(int(rolls * _STEPS_PER_ROLL), 0), _STEPS - 1))]


@helper
def _total_strength(tables: Tables, race: Any, to_roll: int) -> float:
    total = 0.0
    for side in range(tables.sides):
        total += _strength(tables, race, side, to_roll, race.left[side])
    return total


@kernel
def race_values(tables_array: np.ndarray, games: np.ndarray, races: np.ndarray, out: np.ndarray) -> None:
    tables, race = tables_array[0], races[0]
    for row in range(len(games)):
        _sum_rolls(tables, games[row], race)
        to_roll = int64(tables.side[games[row].player])
        total = _total_strength(tables, race, to_roll)
        for side in range(tables.sides):
            out[row, side] = _strength(tables, race, side, to_roll, race.left[side]) / total


@helper
def _best_move(tables: Tables, game: GameRecord, race: Any, roll: int, legal: int) -> tuple[float, float, int]:
    """By rolls alone: what the best move gains its side, what it costs another, and which side that is."""
    owner = int64(game.owner)
    side, share = int64(tables.side[owner]), 1.0 / (tables.sides - 1)
    best, best_gain, best_loss, best_loser = -np.inf, 0.0, 0.0, side
    while legal:
        source, target = endpoints(tables, game, owner, roll, lowest_bit(legal))
        legal &= legal - 1
        gain, loss, loser = race.own[owner] - solo_rolls_after(tables, game, owner, source, target) + 0.0, 0.0, side
        if race.occupant[target]:
            victim = int64(race.occupant[target]) - 1
            theirs, loser = int64(tables.seen_by[owner, target, victim]), int64(tables.side[victim])
            loss = solo_rolls_after(tables, game, victim, theirs, int64(BASE)) - race.own[victim] + 0.0
            if loser == side:
                gain, loss = gain - loss, 0.0
        if gain + loss * share > best:
            best, best_gain, best_loss, best_loser = gain + loss * share, gain, loss, loser
    return best_gain, best_loss, best_loser


@kernel
def race_luck(
    tables_array: np.ndarray, games: np.ndarray, sides: np.ndarray, races: np.ndarray, out: np.ndarray
) -> None:
    """Each roll's luck for its entry of `sides`. It updates the sums instead of making each move, which is quicker."""
    tables, race = tables_array[0], races[0]
    for row in range(len(games)):
        game = games[row]
        owner, judged = int64(game.owner), sides[row]
        side = int64(tables.side[owner])
        following = side + 1 if side + 1 < tables.sides else 0
        _sum_rolls(tables, game, race)
        for hole in range(MAX_HOLES + 1):
            race.occupant[hole] = 0
        for player in range(tables.players):
            for slot in range(tables.marbles):  # holes that the mover cannot reach are -1: the spare last entry
                race.occupant[tables.seen_by[player, game.marbles[player, slot], owner]] = player + 1
        total_again, total_next = _total_strength(tables, race, side), _total_strength(tables, race, following)
        luck, routes = 0.0, unblocked_routes(tables, game, owner)
        for roll in range(1, 7):
            legal = legal_actions(tables, game, owner, routes, roll)
            to_roll, total = (side, total_again) if rolls_again(tables, roll, legal != 0) else (following, total_next)
            gain, loss, loser = _best_move(tables, game, race, roll, legal)
            left = race.left[side] - gain
            mover = _strength(tables, race, side, to_roll, left)
            total += mover - _strength(tables, race, side, to_roll, race.left[side])
            mine = mover if judged == side else _strength(tables, race, judged, to_roll, race.left[judged])
            if loser != side:
                hit = _strength(tables, race, loser, to_roll, race.left[loser] + loss)
                total += hit - _strength(tables, race, loser, to_roll, race.left[loser])
                mine = hit if judged == loser else mine
            value = mine / total if left > 0.01 else 1.0 * (judged == side)
            luck += value * ((roll == game.roll) - 1 / 6)
        out[row] = luck


@functools.lru_cache(maxsize=8)
def race_record(rules: Rules) -> np.ndarray:
    """The strengths, and room for the kernels' sums. Each call of a kernel needs a copy of its own."""
    waits = np.arange(MAX_PLAYERS)[:, None] * _ROLLS_PER_TURN / rules.sides
    race = np.zeros(1, _RACE)
    race["strength"] = np.exp(-_STEEPNESS * (waits + (np.arange(_STEPS) + 0.5) / _STEPS_PER_ROLL) ** _POWER)
    return race
