"""The picture of a game as plain shapes, which the raster, the SVG and the browser all draw."""

from __future__ import annotations

import functools
import itertools
import math
from typing import TYPE_CHECKING, NamedTuple

from ..board import BASE
from ..rules import Rules
from .geometry import Point, geometry_of

if TYPE_CHECKING:
    from ..game import Game, Move

# Okabe and Ito's colours, which the colour-blind can tell apart. Each marble also bears its player's number.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#F0E442", "#CC79A7", "#222222")
_LABELS = ("#FFFFFF", "#FFFFFF", "#FFFFFF", "#222222", "#222222", "#FFFFFF")
_TINTS = ("#A9CFE6", "#F2BE98", "#A5DCC8", "#FAF4A8", "#EDC9DD", "#B5B5B5")
PAPER, _WOOD, _GRAIN, _HOLE, _INK, _GOLD = "#FBF7EF", "#E6C896", "#C9A267", "#7A5A32", "#33281A", "#FFF1C2"
HEADER = 3 / 16  # the height of the strip above the board, as a share of the board's reach
_PIPS = {1: "4", 2: "26", 3: "246", 4: "0268", 5: "02468", 6: "023568"}


class Shape(NamedTuple):
    """`size` is a circle's radius, a line's width or a text's height."""

    kind: str  # circle, polygon, line, or text, which is centered
    points: tuple[Point, ...]
    colour: str
    size: float = 0.0
    text: str = ""


Sprite = tuple[Shape, ...]
_ORIGIN = (0.0, 0.0)


def _disc(at: Point, radius: float, colour: str) -> Shape:
    return Shape("circle", (at,), colour, radius)


def _star(at: Point, radius: float, colour: str) -> Shape:
    tips = [(radius * (0.56 if tip % 2 else 1), math.pi * tip / 5) for tip in range(10)]
    corners = ((round(at[0] + r * math.sin(a), 3), round(at[1] - r * math.cos(a), 3)) for r, a in tips)
    return Shape("polygon", tuple(corners), colour)


def view_box(rules: Rules) -> tuple[float, float, float, float]:
    reach = geometry_of(rules).reach
    return -reach, -reach * (1 + HEADER), 2 * reach, reach * (2 + HEADER)


@functools.lru_cache(maxsize=32)
def empty_board(rules: Rules) -> Sprite:
    geometry = geometry_of(rules)
    corner = (7.1 if rules.arms == 4 else 4.95, 5.1)
    outline = tuple(geometry.on_arm(arm, *corner) for arm in range(rules.arms))
    shapes = [
        Shape("line", (*outline, *outline[:2]), _GRAIN, 1.9),
        Shape("line", (*outline, *outline[:2]), _WOOD, 1.7),
        Shape("polygon", outline, _WOOD),
        Shape("line", (*geometry.ring, geometry.ring[0]), _GRAIN, 0.12),
    ]
    holes = list(geometry.ring)
    for player, arm in enumerate(rules.seats):
        home, base = geometry.homes[arm], geometry.bases[arm]
        pad = tuple(base[slot] for slot in (0, 1, 3, 2, 0) if slot < len(base))
        for colour, width in ((COLOURS[player], 1.08), (_TINTS[player], 0.94)):
            shapes += [Shape("line", points, colour, width) for points in ((home[0], home[-1]), pad)]
            shapes += [_disc(geometry.starts[arm], width / 2, colour)]
        shapes += [Shape("polygon", pad, _TINTS[player])]
        holes += home + base
    if rules.shortcuts:
        shapes += [_disc(_ORIGIN, 0.72, _GRAIN), _disc(_ORIGIN, 0.62, _GOLD)]
        holes.append(_ORIGIN)
    if rules.shortcuts or rules.safe_stars:
        shapes += [
            _star(at, radius, colour) for at in geometry.stars for radius, colour in ((0.76, _HOLE), (0.66, _GOLD))
        ]
    shapes += [_disc(at, 0.22, _HOLE) for at in holes]
    for player, arm in enumerate(rules.seats):
        for at in (geometry.starts[arm], *geometry.homes[arm]):
            shapes += [_disc(at, 0.26, _HOLE), Shape("text", (at,), _TINTS[player], 0.38, str(player))]
    return tuple(shapes)


def marble(player: int) -> Sprite:
    return (
        _disc((0.04, 0.06), 0.44, _HOLE),
        _disc(_ORIGIN, 0.44, "#FFFFFF"),
        _disc(_ORIGIN, 0.39, COLOURS[player]),
        Shape("text", (_ORIGIN,), _LABELS[player], 0.54, str(player)),
    )


def die(roll: int) -> Sprite:
    square = tuple((0.36 * x, 0.36 * y) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)))
    pips = [_disc((0.27 * (int(pip) % 3 - 1), 0.27 * (int(pip) // 3 - 1)), 0.1, _INK) for pip in _PIPS[roll]]
    faces = (Shape("line", square, _INK, 0.36), Shape("line", square, "#FFFFFF", 0.26))
    return (*faces, Shape("polygon", square, "#FFFFFF"), *pips)


def footprint(player: int, radius: float = 0.1) -> Sprite:
    return _disc(_ORIGIN, radius + 0.04, "#FFFFFF"), _disc(_ORIGIN, radius, COLOURS[player])


def trail(game: Game, move: Move) -> list[Point]:
    """Dots from the source to the target of the move that led to `game`."""
    emptied = min(game.marbles[move.owner].count(BASE), game.rules.marbles - 1)
    corners = [geometry_of(game.rules).point(move.owner, hole, emptied) for hole in (move.source, *move.path)]
    dots = []
    for (x0, y0), (x1, y1) in itertools.pairwise(corners):
        count = max(1, round(3 * math.hypot(x1 - x0, y1 - y0)))
        dots += [(x0 + (x1 - x0) * dot / count, y0 + (y1 - y0) * dot / count) for dot in range(count)]
    return dots


def header_height(rules: Rules) -> float:
    return -geometry_of(rules).reach * (1 + HEADER / 2)


def pieces(game: Game, last_move: Move | None = None) -> list[tuple[Point, Sprite]]:
    """All that changes during a game, and where it goes."""
    rules, geometry = game.rules, geometry_of(game.rules)
    placed: list[tuple[Point, Sprite]] = []
    if last_move:
        dots = trail(game, last_move)
        placed += [(dot, footprint(last_move.owner, 0.1 if index else 0.2)) for index, dot in enumerate(dots)]
    for player, holes in enumerate(game.marbles):
        placed += [(geometry.point(player, hole, slot), marble(player)) for slot, hole in enumerate(holes)]
    y, shown = header_height(rules), game.winners or (game.player,)
    placed += [((-1.9 - index, y), marble(player)) for index, player in enumerate(reversed(shown))]
    words = "to move" if not game.winners else "win" if len(shown) > 1 else "wins"
    placed.append(((0.0, y), (Shape("text", (_ORIGIN,), _INK, 0.66, words),)))
    return placed if game.winners else [*placed, ((2.0, y), die(game.roll))]
