"""A game as plain text. Marbles are their players' numbers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .geometry import Point, geometry_of

if TYPE_CHECKING:
    from ..game import Game, Move

_CELLS_PER_UNIT = {4: (3, 1), 6: (4, 2)}


def draw_text(game: Game, last_move: Move | None = None) -> str:
    """`game` as lines of text, with a + on the path of `last_move` if that is given. Digits are marbles."""
    rules, geometry = game.rules, geometry_of(game.rules)
    marks: dict[Point, str] = dict.fromkeys(geometry.ring, ".")
    if rules.shortcuts:
        marks |= {**dict.fromkeys(geometry.stars, "*"), (0.0, 0.0): "@"}
    for arm in rules.seats:
        marks |= (
            {geometry.starts[arm]: "s"}
            | dict.fromkeys(geometry.homes[arm], "h")
            | dict.fromkeys(geometry.bases[arm], "b")
        )
    if last_move:
        marks |= {geometry.point(last_move.owner, hole): "+" for hole in (last_move.source, *last_move.path) if hole}
    for player, holes in enumerate(game.marbles):
        marks |= {geometry.point(player, hole, slot): str(player) for slot, hole in enumerate(holes)}
    across, down = _CELLS_PER_UNIT[rules.arms]
    cells = {(math.floor(y * down + 0.5), math.floor(x * across + 0.5)): mark for (x, y), mark in marks.items()}
    rows, columns = (range(min(axis), max(axis) + 1) for axis in zip(*cells, strict=True))
    lines = ["".join(cells.get((row, column), " ") for column in columns).rstrip() for row in rows]
    lines += [
        "",
        *(f"player {player}: {' '.join(map(str, holes))}" for player, holes in enumerate(game.marbles)),
    ]
    winners = " and ".join(map(str, game.winners))
    return "\n".join([*lines, f"won by player {winners}" if winners else f"player {game.player} rolled {game.roll}"])
