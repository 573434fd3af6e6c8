"""The value estimate `race`: cheap, and defined for all rules.

A side's strength falls with the rolls that its marbles would need alone on the board, and with its wait for
the die. Its chance is its share of all strengths.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...board import BASE
from ...rules import Rules
from ..intrinsics import lowest_bit
from ..jit import helper, int64, kernel, subroutine, uint64
from ..layout import MAX_MARBLES, MAX_PLAYERS, MAX_ROUTES, GameRecord, Tables
from ..moves import endpoints, open_actions, rolls_again, unblocked, unblocked_routes
from .marble_sets import set_count, set_index, solo_rolls, solo_rolls_after
from .tactics import other_player

_STEPS_PER_ROLL, _STEPS = 16, 4096
_ROLLS_PER_TURN = 1.2
_STEEPNESS, _POWER = 3.3, 0.3  # strength = exp(-steepness * rolls ** power); chosen for a small variance
_NO_MOVE = 1000.0  # more rolls than any marbles need

_RACE = np.dtype(
    [
        ("strength", "f4", (MAX_PLAYERS, _STEPS)),  # [places after the side to roll, rolls left]
        ("own", "f4", MAX_PLAYERS),  # rolls left, by player
        ("left", "f4", MAX_PLAYERS),  # and by side
        ("after", "f4", 6),  # by die: the rolls that the mover's marbles need after its move
        ("loss", "f4", 6),  # those that the move costs a rival
        ("loser", "u1", 6),  # and that rival's side, or else the mover's
        ("strengths", "f4", (6, MAX_PLAYERS)),  # each side's strength after it
        ("total", "f8", 6),  # their sum
        ("chance", "f4", 6),  # and one side's share of that
    ],
    align=True,
)


@functools.lru_cache(maxsize=2)
def known_moves(rules: Rules) -> np.ndarray:
    """[marble set, die]: 1 + the rolls that the set needs after its best move, or 0 until a kernel has needed it.

    It needs no lock, since all threads write the same numbers.
    """
    return np.zeros((set_count(rules), 6), np.float32)


@functools.lru_cache(maxsize=8)
def race_record(rules: Rules) -> np.ndarray:
    """The table of strengths, and room for the kernels' sums. Each call of a kernel needs its own copy."""
    waits = np.arange(MAX_PLAYERS)[:, None] * _ROLLS_PER_TURN / rules.sides
    race = np.zeros(1, _RACE)
    race["strength"] = np.exp(-_STEEPNESS * (waits + (np.arange(_STEPS) + 0.5) / _STEPS_PER_ROLL) ** _POWER)
    return race


@kernel
def race_values(tables_array: np.ndarray, games: np.ndarray, races: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, [game, side], with each side's chance of winning."""
    tables, race = tables_array[0], races[0]
    for row in range(len(games)):
        _sum_rolls(tables, games[row], race)
        to_roll = int64(tables.side[games[row].player])
        total = _total_strength(tables, race, to_roll)
        for side in range(tables.sides):
            out[row, side] = _strength(tables, race, side, to_roll, race.left[side]) / total


@kernel
def race_luck(
    tables_array: np.ndarray,
    games: np.ndarray,
    sides: np.ndarray,
    races: np.ndarray,
    known_moves: np.ndarray,
    out: np.ndarray,
) -> None:
    """The luck of each roll for each side in its row of `sides`: its chance after this die, less the mean over all six.

    Each die is used for the move that is best alone on the board, or for a hit on a rival if that gains more. This is
    nearer to good play than the move of the highest `race_values`, so it explains more of a result. For speed, no move
    is made: the sums of rolls are updated instead.
    """
    tables, race = tables_array[0], races[0]
    for row in range(len(games)):
        game = games[row]
        owner = int64(game.owner)
        side = int64(tables.side[owner])
        following = side + 1 if side + 1 < tables.sides else 0
        known = known_moves[uint64(set_index(tables, game, owner))]
        _sum_rolls(tables, game, race)
        if min(known[0], known[1], known[2], known[3], known[4], known[5]) == 0:
            _learn_moves(tables, game, known)
        for die in range(6):
            race.after[die] = known[die] - 1 if known[die] < _NO_MOVE else race.own[owner]
            race.loss[die], race.loser[die] = 0, side
        _find_hits(tables, game, race)
        after_six = side if rolls_again(tables, int64(6), known[5] < _NO_MOVE) else following
        _value_dice(tables, game, race, following, (0, 5))
        _value_dice(tables, game, race, after_six, (5, 6))
        for column in range(sides.shape[1]):
            judged, total = uint64(sides[row, column]), 0.0
            for die in range(6):
                race.chance[die] = race.strengths[die, judged] / race.total[die]
                total += race.chance[die]
            out[row, column] = race.chance[uint64(game.roll - 1)] - total / 6


@helper
def _sum_rolls(tables: Tables, game: GameRecord, race: Any) -> None:
    for side in range(MAX_PLAYERS):
        race.left[side] = 0
    for player in range(tables.players):
        race.own[player] = solo_rolls(tables, game, player)
        race.left[tables.side[player]] += race.own[player]


@helper
def _strength(tables: Tables, race: Any, side: int, to_roll: int, rolls: float) -> float:
    wait = side - to_roll + tables.sides * (side < to_roll)
    return race.strength[
        uint64(wait), min(uint64(np.int32(np.float32(rolls) * np.float32(_STEPS_PER_ROLL))), uint64(_STEPS - 1))
    ]


@helper
def _total_strength(tables: Tables, race: Any, to_roll: int) -> float:
    total = 0.0
    for side in range(tables.sides):
        total += _strength(tables, race, side, to_roll, race.left[side])
    return total


@subroutine
def _learn_moves(tables: Tables, game: GameRecord, known: np.ndarray) -> None:
    """Fill in the row of `known_moves` for the mover's marble set."""
    owner = int64(game.owner)
    routes = unblocked_routes(tables, game, owner)
    for roll in range(1, 7):
        actions, best = open_actions(tables, routes, roll), _NO_MOVE
        while actions:
            source, target = endpoints(tables, game, owner, roll, lowest_bit(actions))
            actions &= actions - 1
            best = min(best, solo_rolls_after(tables, game, owner, source, target))
        known[roll - 1] = best + 1


@helper
def _consider_hits(tables: Tables, game: GameRecord, race: Any, victim: int, theirs: int) -> None:
    """For each die that can hit the victim's marble on its hole `theirs`, take that hit if it gains more rolls."""
    owner, share = int64(game.owner), np.float32(1 / (tables.sides - 1))
    target = int64(tables.seen_by[victim, theirs, owner])
    loss = solo_rolls_after(tables, game, victim, theirs, int64(BASE)) - race.own[victim]
    ways = 0  # a byte for each of the mover's marbles, with a bit for each die that reaches the target
    for slot in range(MAX_MARBLES):
        ways |= (int64(tables.reach[uint64(target), game.marbles[game.owner, slot]]) & 63) << 8 * slot
    while ways:
        slot, die = lowest_bit(ways) >> 3, lowest_bit(ways) & 7
        ways &= ways - 1
        source, routes, is_open = game.marbles[game.owner, uint64(slot)], unblocked(tables, game, owner, slot), 0
        for route in range(MAX_ROUTES):
            is_open |= (routes >> 8 * (die + 1) + route) & (tables.target[uint64(die + 1), source, route] == target)
        after, at = solo_rolls_after(tables, game, owner, int64(source), target), uint64(die)
        better = (is_open != 0) & (after - share * loss < race.after[at] - share * race.loss[at])
        # Each is stored in any case, since a branch here would be mispredicted.
        race.after[at] = after if better else race.after[at]
        race.loss[at] = loss if better else race.loss[at]
        race.loser[at] = tables.side[victim] if better else race.loser[at]


@helper
def _find_hits(tables: Tables, game: GameRecord, race: Any) -> None:
    """Consider a hit on each rival marble that one die can reach."""
    owner = uint64(game.owner)
    a, b, c, d = game.marbles[owner, 0], game.marbles[owner, 1], game.marbles[owner, 2], game.marbles[owner, 3]
    in_reach = 0  # a bit for each marble. A branch for each would be mispredicted
    for count in range(tables.players - 1):
        other = other_player(int64(owner), count)
        for slot in range(MAX_MARBLES):
            reach = tables.reach[tables.seen_by_rival[other, game.marbles[other, slot], owner]]
            dice = (reach[a] | reach[b] | reach[c] | reach[d]) & 63
            in_reach |= int64(dice != 0) << MAX_MARBLES * int64(other) + slot
    while in_reach:
        victim, slot = divmod(lowest_bit(in_reach), MAX_MARBLES)
        in_reach &= in_reach - 1
        _consider_hits(tables, game, race, victim, int64(game.marbles[victim, slot]))


@helper
def _value_dice(tables: Tables, game: GameRecord, race: Any, to_roll: int, dice: tuple[int, int]) -> None:
    """Fill in the sides' strengths after each die of the range `dice`, with `to_roll` to roll next."""
    side = int64(tables.side[game.owner])
    partners = race.left[side] - race.own[game.owner]
    before = 0.0
    for other in range(tables.sides):
        strength = _strength(tables, race, other, to_roll, race.left[other])
        before += strength
        for die in range(dice[0], dice[1]):
            race.strengths[die, other] = strength
    rivals = before - race.strengths[dice[0], side]
    for die in range(dice[0], dice[1]):
        left, loser = partners + race.after[die], int64(race.loser[die])
        mover = _strength(tables, race, side, to_roll, left)
        race.total[die], race.strengths[die, side] = rivals + mover, mover
        if loser != side:
            hit = _strength(tables, race, loser, to_roll, race.left[loser] + race.loss[die])
            race.total[die] += hit - race.strengths[die, loser]
            race.strengths[die, loser] = hit
        if left <= 0.01:  # the move wins
            race.total[die] = 1
            for other in range(tables.sides):
                race.strengths[die, other] = other == side
