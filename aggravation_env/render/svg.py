"""A game as SVG."""

from __future__ import annotations

from ..game import Game, Move
from .scene import PAPER, Shape, Sprite, empty_board, pieces, view_box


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
    box = " ".join(f"{part:.3f}" for part in view_box(game.rules))
    placed = (
        f'<g transform="translate({x:.3f} {y:.3f})">{markup(shapes)}</g>' for (x, y), shapes in pieces(game, last_move)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" width="420" style="background:{PAPER}">'
        f"{markup(empty_board(game.rules))}{''.join(placed)}</svg>"
    )
