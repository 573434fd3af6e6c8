"""Positions that users write down: check them, and load them into games."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .board import BASE, Board
from .checks import known_keys, shown, whole_number
from .engine.kernels import complete_positions
from .engine.tables import tables_for
from .rules import Rules, members


def set_position(rules: Rules, games: np.ndarray, marbles: Any, player: Any, roll: Any) -> None:
    """Put every game of `games` in the given position, or change nothing and say why it cannot exist."""
    holes = _checked_marbles(rules, marbles)
    player, roll = whole_number("player", player, 0, rules.players - 1), whole_number("roll", roll, 1, 6)
    games["marbles"][:, : rules.players, : rules.marbles] = holes
    games["player"], games["roll"], games["rolled"] = player, roll, 0
    complete_positions(tables_for(rules), games)


def position_option(rules: Rules, options: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The checked `position` among the options of an environment's `reset`."""
    position = options.get("position") if options else None
    if position is None:
        return None
    keys = ("marbles", "player", "roll")
    if isinstance(position, Mapping):
        known_keys("key of position", position, keys)
    if not isinstance(position, Mapping) or len(position) < len(keys):
        raise ValueError(f"position must be a dict of marbles, player and roll, not {shown(position)}.")
    marbles = _checked_marbles(rules, position["marbles"])
    if _finished_sides(rules, marbles):
        raise ValueError("That position is a finished game. Reset to one in which nobody has won.")
    return {
        "marbles": marbles,
        "player": whole_number("player", position["player"], 0, rules.players - 1),
        "roll": whole_number("roll", position["roll"], 1, 6),
    }


def _checked_marbles(rules: Rules, marbles: Any) -> list[list[int]]:
    board = Board(rules)
    try:
        fits = len(marbles) == rules.players and all(len(row) == rules.marbles for row in marbles)
    except TypeError:
        fits = False
    if not fits:
        raise ValueError(
            f"marbles must be {rules.players} lists, one for each player, of {rules.marbles} holes each, "
            f"not {shown(marbles)}."
        )
    rows = [
        sorted(whole_number(f"A hole of player {player}", hole, BASE, board.center) for hole in row)
        for player, row in enumerate(marbles)
    ]
    taken: dict[int, tuple[int, int]] = {}
    for player, row in enumerate(rows):
        for hole in row:
            if hole != BASE and row.count(hole) > 1:
                raise ValueError(f"Player {player} has two marbles on hole {hole}; only Base holds several.")
            if hole == board.center and not rules.shortcuts:
                raise ValueError(f"Player {player} is in the center, which needs shortcuts=True.")
            place = board.place(player, hole)
            if place is not None and taken.setdefault(place, (player, hole))[0] != player:
                other, theirs = taken[place]
                raise ValueError(
                    f"Hole {theirs} of player {other} and hole {hole} of player {player} are the same "
                    "place, which holds one marble."
                )
    if _finished_sides(rules, rows) > 1:
        raise ValueError("Several sides have every marble Home, but the game ends when the first does.")
    return rows


def _finished_sides(rules: Rules, marbles: list[list[int]]) -> int:
    board = Board(rules)
    return sum(
        all(board.is_home(hole) for player in members(rules, side) for hole in marbles[player])
        for side in range(rules.sides)
    )
