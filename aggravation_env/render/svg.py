"""A game as SVG."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..rules import Rules, require_rules
from .geometry import geometry_of
from .scene import COLOURS, PAPER, Shape, Sprite, die, empty_board, header_height, marble, pieces, view_box

if TYPE_CHECKING:
    from ..game import Game, Move


def _element(shape: Shape) -> str:
    (x, y), points = shape.points[0], " ".join(f"{x},{y}" for x, y in shape.points)
    if shape.kind == "circle":
        return f'<circle cx="{x}" cy="{y}" r="{shape.size}" fill="{shape.colour}"/>'
    if shape.kind == "polygon":
        return f'<polygon points="{points}" fill="{shape.colour}"/>'
    if shape.kind == "line":
        ends = 'stroke-linecap="round" stroke-linejoin="round"'
        return f'<polyline points="{points}" fill="none" stroke="{shape.colour}" stroke-width="{shape.size}" {ends}/>'
    # Browsers round tiny font sizes, so text is set large and scaled down.
    style = 'font-size="20" font-family="sans-serif" font-weight="bold" text-anchor="middle" y="7"'
    place = f'transform="translate({x} {y}) scale({shape.size / 20:.4f})"'
    return f'<text {place} {style} fill="{shape.colour}">{shape.text}</text>'


def markup(shapes: Sprite) -> str:
    return "".join(map(_element, shapes))


def draw_svg(game: Game, last_move: Move | None = None) -> str:
    """`game` as an SVG document, with the path of `last_move` if that is given."""
    box = " ".join(f"{part:.3f}" for part in view_box(game.rules))
    placed = (
        f'<g transform="translate({x:.3f} {y:.3f})">{markup(shapes)}</g>' for (x, y), shapes in pieces(game, last_move)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" width="420" style="background:{PAPER}">'
        f"{markup(empty_board(game.rules))}{''.join(placed)}</svg>"
    )


def board_drawing(rules: Rules) -> dict[str, Any]:
    """The parts from which a web page can draw any position under `rules`, ready for `json.dumps`.

    Returns:
        "viewBox" and "headerY" place the drawing. "board" is SVG markup for the empty board, "marbles" for each
        player's marble and "dice" for each roll, the last two centred on the origin. "colours" has each
        player's colour, "holes" the x and y of each player's holes, and "bases" those of its Base.
    """
    geometry, players = geometry_of(require_rules(rules)), range(rules.players)
    return {
        "viewBox": view_box(rules),
        "headerY": header_height(rules),
        "board": markup(empty_board(rules)),
        "marbles": [markup(marble(player)) for player in players],
        "dice": {roll: markup(die(roll)) for roll in range(1, 7)},
        "colours": COLOURS,
        "holes": [[geometry.point(player, hole) for hole in geometry.board.holes] for player in players],
        "bases": [list(geometry.bases[arm]) for arm in rules.seats],
    }
