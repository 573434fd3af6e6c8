"""Check the positions and the saved games that come from outside, before compiled code sees them.

Saved games, as `state_dict` gives them, are stored field by field, so the record in memory is free to change. A field
that they lack, because it was added later, is zero.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from .board import BASE, Board
from .engine.layout import GAME
from .engine.positions import positions_from
from .rules import Rules
from .util.checks import InputError, known_keys, one_for_each, shown, whole_number, whole_numbers

_STORED_AS = {name: name for name in GAME.names or ()} | {"chooser": "driver"}
_REQUIRED = ("key", "choices", "rolled", "turns", "marbles", "player", "roll")
_FROM_THE_POSITION = ("marbles", "player", "roll", "owner", "legal", "winner", "chosen")


def checked_positions(rules: Rules, marbles: Any, player: Any, roll: Any) -> np.ndarray:
    """GAME records for marbles [n, players, marbles]. An error names the first row that cannot exist."""
    shape = _shape(marbles)
    if shape[1:] != (rules.players, rules.marbles):
        raise InputError(
            f"marbles must have shape (n, {rules.players}, {rules.marbles}): position, player, marble. "
            f"It has {shape}{_misshapen_row(rules, marbles, shape)}."
        )
    holes = _sorted_if_possible(rules, whole_numbers("marbles", marbles, BASE, Board(rules).center), "In row {}: ")
    player = one_for_each("player", player, len(holes), 0, rules.players - 1)
    return positions_from(rules, holes, player, one_for_each("roll", roll, len(holes), 0, 6))


def checked_position(rules: Rules, marbles: Any, player: Any, roll: Any) -> np.ndarray:
    """One GAME record for marbles [players, marbles], with its die cast."""
    if _shape(marbles) != (rules.players, rules.marbles):
        raise InputError(
            f"marbles must be {rules.players} lists, one for each player, of {rules.marbles} holes each, "
            f"not {shown(marbles)}."
        )
    holes = whole_numbers("marbles", [list(row) for row in marbles], BASE, Board(rules).center, "player")
    player, roll = whole_number("player", player, 0, rules.players - 1), whole_number("roll", roll, 1, 6)
    return positions_from(rules, _sorted_if_possible(rules, holes[None]), np.array([player]), np.array([roll]))


def saved(games: np.ndarray) -> dict[str, np.ndarray]:
    """GAME records as plain arrays, dice included."""
    return {stored: games[name].copy() for name, stored in _STORED_AS.items()}


def restored(rules: Rules, size: int, arrays: Mapping[str, Any]) -> np.ndarray:
    """`size` GAME records from the arrays of `saved`. Their positions are checked."""
    if not isinstance(arrays, Mapping) or not all(name in arrays for name in _REQUIRED):
        raise InputError(f"Saved games must be a dict of arrays as state_dict() returns it, not {shown(arrays)}.")
    known_keys("array of saved games", arrays, _STORED_AS.values())
    games = np.zeros(size, GAME)
    for name, stored in _STORED_AS.items():
        field = games[name]
        array = np.asarray(arrays.get(stored, field))
        if array.shape != field.shape or not np.can_cast(array.dtype, field.dtype):
            raise InputError(
                f"The saved array {stored!r} must be {field.dtype} {field.shape}, not {array.dtype} {array.shape}. "
                "Load it into as many games as were saved."
            )
        field[:] = array
    marbles = games["marbles"][:, : rules.players, : rules.marbles]
    if np.count_nonzero(marbles) != np.count_nonzero(games["marbles"]):
        raise InputError(f"The saved games have more marbles than {rules!r}. Load them under their own rules.")
    positions = checked_positions(rules, marbles, games["player"], games["roll"])
    for name in _FROM_THE_POSITION:
        games[name] = positions[name]
    return games


def require_all(fits: np.ndarray) -> None:
    """Refuse saved games unless each one `fits`."""
    if not fits.all():
        raise InputError(
            f"Saved game {fits.argmin()} does not fit here. Load it with the options that it was saved with."
        )


def _shape(values: Any) -> tuple[int, ...]:
    """The shape of an array, or of nested lists as far as they are regular."""
    try:
        return tuple(values.shape) if hasattr(values, "shape") else np.array(values, object).shape
    except ValueError:
        return (len(values),)


def _misshapen_row(rules: Rules, marbles: Any, shape: tuple[int, ...]) -> str:
    if not shape or not isinstance(marbles, list | tuple):
        return ""
    rows = (row for row, holes in enumerate(marbles) if _shape(holes) != (rules.players, rules.marbles))
    return next((f", and row {row} is {shown(marbles[row])}" for row in rows), "")


@functools.lru_cache(maxsize=64)
def _places(rules: Rules) -> np.ndarray:
    """[player, hole]: equal numbers for the same place, and -1 for Base, which holds any number of marbles."""
    board = Board(rules)
    places = np.full((rules.players, len(board.holes)), -1, np.int16)
    for player in range(rules.players):
        for hole in board.holes[1:]:
            place = board.place(player, hole)
            places[player, hole] = (1 + player) * len(board.holes) + hole if place is None else place
    return places


def _sorted_if_possible(rules: Rules, holes: np.ndarray, where: str = "") -> np.ndarray:
    """Sort `holes`, [row, player, marble], and refuse a position that cannot exist. `where` formats its row."""

    def refuse(row: int, reason: str) -> NoReturn:
        raise InputError(where.format(row) + reason)

    board, count = Board(rules), len(holes)
    holes.sort(axis=2)
    places = _places(rules)[np.arange(rules.players)[:, None], holes]
    ordered = np.sort(places.reshape(count, rules.players * rules.marbles), axis=1)
    shared = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)
    if shared.any():
        row, column = np.argwhere(shared)[0]
        (first, slot), (second, other_slot) = np.argwhere(places[row] == ordered[row, column])[:2]
        hole, other_hole = holes[row, first, slot], holes[row, second, other_slot]
        if first == second:
            refuse(row, f"Player {first} has two marbles on hole {hole}; only Base holds several.")
        refuse(
            row,
            f"Hole {hole} of player {first} and hole {other_hole} of player {second} are the same place, "
            "which holds one marble.",
        )
    if not rules.shortcuts and (holes == board.center).any():
        row, player, _ = np.argwhere(holes == board.center)[0]
        refuse(row, f"Player {player} is in the center, which needs shortcuts=True.")
    at_home = (holes[:, :, 0] >= board.home) & (holes[:, :, -1] < board.center)
    if at_home.any():
        several = at_home.reshape(count, -1, rules.sides).all(axis=1).sum(axis=1) > 1
        if several.any():
            refuse(several.argmax(), "Several sides have every marble Home, but the game ends when the first does.")
    return holes
