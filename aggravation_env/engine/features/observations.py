"""The compiled writers of the observations. `observation_layout` describes what each one holds.

Trained networks read these numbers, so a change to what a writer writes needs a new version of its observation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...board import BASE
from ..intrinsics import lowest_bit, prefetch
from ..jit import helper, int64, kernel, uint64
from ..layout import MAX_MARBLES, NOBODY, GameRecord, Tables
from ..moves import endpoints, occupant, owner_for
from .marble_sets import set_index_after, solo_rolls, solo_rolls_after
from .marbles import write_marbles
from .tactics import exposure, gain, hit_chance, home_gap, other_player, stake

STANDINGS, MOVE_FEATURES = 2, 16  # the numbers for each player and for each action in "moves"

# An observer is a player's number, or one of these: each game's player to move, or its learner.
MOVER, SEAT = -1, -2


class Writer(NamedTuple):
    """Two kernels of (tables, games, observer, out). Each is compiled only if it is used."""

    one: Any  # for the first game, into a flat array
    many: Any  # for each game, into its row


def _writer(write: Callable[[Tables, GameRecord, int, np.ndarray], None]) -> Writer:
    def one(tables: np.ndarray, games: np.ndarray, observer: int, out: np.ndarray) -> None:
        write(tables[0], games[0], observer, out)

    def many(tables: np.ndarray, games: np.ndarray, observer: int, out: np.ndarray) -> None:
        for row in range(len(games)):
            game = games[row]
            player = int64(game.player) if observer == MOVER else int64(game.seat) if observer == SEAT else observer
            write(tables[0], game, player, out[row])

    for function in (one, many):
        function.__qualname__ = f"{write.__name__}_{function.__name__}"
    return Writer(kernel(one), kernel(many))


@helper
def write_mask(legal: int, out: np.ndarray) -> None:
    for action in range(len(out)):
        out[action] = legal >> action & 1


@kernel
def write_masks(games: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(games)):
        write_mask(int64(games[row].legal), out[row])


@helper
def _point_of_view(tables: Tables, game: GameRecord, observer: int) -> tuple[int, int, int]:
    """Whose marbles come first in the observer's view, how many places later the mover sits, and the seat spacing."""
    viewpoint = owner_for(tables, game, observer)
    to_move = int64(game.player) - viewpoint + (tables.players if game.player < viewpoint else 0)
    return viewpoint, to_move, viewpoint % tables.seat_spacings if tables.seat_spacings > 1 else 0


@helper
def _write_holes(tables: Tables, game: GameRecord, observer: int, out: np.ndarray) -> None:
    player, to_move, seat_spacing = _point_of_view(tables, game, observer)
    at = 0
    for _ in range(tables.players):
        for slot in range(tables.marbles):
            out[at + slot] = game.marbles[player, slot]
        at += tables.marbles
        player = player + 1 if player + 1 < tables.players else 0
    out[at], out[at + 1], out[at + 2] = game.roll, to_move, seat_spacing


@helper
def _write_board(tables: Tables, game: GameRecord, observer: int, out: np.ndarray) -> None:
    player, to_move, seat_spacing = _point_of_view(tables, game, observer)
    at = 0
    for index in range(len(out)):
        out[index] = 0
    for _ in range(tables.players):
        in_base = tables.marbles - MAX_MARBLES  # unused slots look like marbles in Base
        for slot in range(MAX_MARBLES):
            hole = int64(game.marbles[uint64(player), slot])
            out[uint64(at + hole)] = 1
            in_base += hole == BASE
        out[uint64(at)] = np.float32(in_base) / np.float32(tables.marbles)
        at += tables.center + 1
        player = player + 1 if player + 1 < tables.players else 0
    if game.roll:
        out[at + game.roll - 1] = 1
    out[at + 6 + to_move] = 1
    out[at + 6 + tables.players + seat_spacing] = 1


@helper
def _write_moves(tables: Tables, game: GameRecord, observer: int, out: np.ndarray) -> None:
    _write_board(tables, game, observer, out)
    at = tables.players * (tables.center + 1) + 6 + tables.players + tables.seat_spacings
    _write_standings(tables, game, owner_for(tables, game, observer), out, at)
    legal = int64(game.legal) if observer == game.player else 0
    left = solo_rolls(tables, game, int64(game.owner))
    while legal:
        action = lowest_bit(legal)
        legal &= legal - 1
        _write_move(tables, game, action, left, out[at + tables.players * STANDINGS + action * MOVE_FEATURES :])


@helper
def _write_standings(tables: Tables, game: GameRecord, player: int, out: np.ndarray, at: int) -> None:
    for _ in range(tables.players):
        at_home = 0
        for slot in range(MAX_MARBLES):
            at_home += tables.is_home[game.marbles[uint64(player), slot]]
        out[uint64(at)] = _clip(1.0 - 2.0 * solo_rolls(tables, game, player) / tables.solitaire[0])
        out[uint64(at + 1)] = at_home / tables.marbles
        at += STANDINGS
        player = player + 1 if player + 1 < tables.players else 0


@helper
def _write_move(tables: Tables, game: GameRecord, action: int, left: float, out: np.ndarray) -> None:
    """The features of one legal move, as `observations.py` names them. `left` is the `solo_rolls` of its owner."""
    owner = int64(game.owner)
    source, target = endpoints(tables, game, owner, int64(game.roll), action)
    scale = 1.0 / tables.rolls_left[BASE]
    # The table of marble sets is too large for the cache. This entry arrives while the rest is worked out.
    set_after = uint64(set_index_after(tables, game, owner, source, target))
    prefetch(tables.solitaire.ctypes, set_after)
    danger_left, danger_entered, threat_change = exposure(tables, game, owner, source, target)
    risk_change = danger_entered * stake(tables, target) - danger_left * stake(tables, source)
    out[0] = 1
    out[1] = _clip(1.5 * scale * gain(tables, source, target))
    out[2] = _clip(scale * stake(tables, target))
    out[3] = source == BASE
    out[4] = tables.is_home[target] > tables.is_home[source]
    out[5] = home_gap(tables, game, owner, target) / 3
    out[6] = tables.is_star[target]
    out[7] = target == tables.center
    victim = occupant(tables, game, owner, target)
    if victim != NOBODY:
        theirs, before = int64(tables.seen_by[owner, target, victim]), solo_rolls(tables, game, victim)
        sign = -1 if tables.side[victim] == tables.side[owner] else 1
        out[8] = sign
        out[9] = sign * _clip(scale * (solo_rolls_after(tables, game, victim, theirs, int64(BASE)) - before))
        out[10] = _clip(2.0 * (left - before) / tables.solitaire[0])
    out[11] = danger_left
    out[12] = danger_entered
    out[13] = _clip(3.0 * scale * risk_change)
    out[14] = _clip(3.0 * scale * threat_change)
    out[15] = _clip(1.5 * scale * (left - tables.solitaire[set_after]))


@helper
def _clip(value: float) -> float:
    value = value if value < 1.0 else 1.0  # `min` and `max` would each be compiled too
    return value if value > -1.0 else -1.0


@kernel
def write_move_inputs(tables_array: np.ndarray, games: np.ndarray, places: np.ndarray, inputs: np.ndarray) -> None:
    """The inputs of a `MoveScorer`: for each legal move a row, with its features from "moves" and the standings.

    `inputs` must be all zero. `places` gets the index of each move in [game, action], flattened.
    """
    tables, at = tables_array[0], 0
    for row in range(len(games)):
        game, first = games[row], at
        legal, left = int64(game.legal), solo_rolls(tables, game, int64(game.owner))
        _write_standings(tables, game, int64(game.owner), inputs[first], int64(MOVE_FEATURES))
        while legal:
            action = lowest_bit(legal)
            legal &= legal - 1
            _write_move(tables, game, action, left, inputs[at])
            for column in range(MOVE_FEATURES, inputs.shape[1]):
                inputs[at, column] = inputs[first, column]
            places[at] = row * tables.marbles * tables.routes + action
            at += 1


@helper
def _write_values(tables: Tables, game: GameRecord, observer: int, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = 0
    list_value_inputs(tables, game, observer, _add_input, out)


@helper
def _add_input(out: np.ndarray, count: int, column: int, value: float) -> int:
    out[column] += np.float32(value)
    return count


@helper
def list_value_inputs(tables: Tables, game: GameRecord, player: int, put: Any, into: Any) -> int:
    """Hand over the numbers of "values" that may be nonzero, by calling `count = put(into, count, column, value)`.

    Players come in turn order from `player`. Each has a column for every hole, and six that sum up its race and its
    risks. A column can come more than once, and then its values add up. Returns the last count.
    """
    count = at = int64(0)
    per_race, per_marble = 1.0 / tables.solitaire[0], 1.0 / tables.rolls_left[BASE]
    for _ in range(tables.players):
        left = solo_rolls(tables, game, player)
        dangers = risk = risk_now = worst = 0.0
        for slot in range(tables.marbles):
            hole = int64(game.marbles[player, slot])
            count = put(into, count, at + hole, 1.0 if hole != BASE else 0.5)
            if hole == BASE or tables.is_home[hole]:
                continue
            safe, hit_now = 1.0, 0.0
            for others in range(tables.players - 1):
                other = other_player(player, others)
                chance = hit_chance(tables, game, other, uint64(tables.seen_by_rival[player, hole, other]))
                safe *= 1.0 - chance
                hit_now = chance if other == game.player else hit_now
            if safe < 1.0:
                loss = (solo_rolls_after(tables, game, player, hole, int64(BASE)) - left) * per_marble
                dangers += 1.0 - safe
                risk += (1.0 - safe) * loss
                risk_now += hit_now * loss
                worst = max(worst, (1.0 - safe) * loss)
        at += tables.center + 1
        share = left * per_race
        for value in (
            4.0 * share - 2.0,
            6.0 * math.sqrt(share) - 4.0,
            2.0 * dangers,
            4.0 * risk,
            4.0 * risk_now,
            4.0 * worst,
        ):
            count = put(into, count, at, value)
            at += 1
        player = player + 1 if player + 1 < tables.players else 0
    return count


HOLES, BOARD, MOVES, VALUES = map(_writer, (_write_holes, _write_board, _write_moves, _write_values))
MARBLES = _writer(write_marbles)
