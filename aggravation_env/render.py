"""Drawings of a game as text, SVG and pixels, and an environment's `render`.

`Geometry` says where each hole lies. A picture is made of plain shapes, which SVG, Pillow and the browser all draw.
"""

from __future__ import annotations

import functools
import itertools
import math
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .board import ARM_LENGTH, BASE, Board
from .rules import Rules, require_rules
from .util.imports import require_extra

if TYPE_CHECKING:
    from PIL import Image

    from .game import Game, Move

Point = tuple[float, float]

# One arm's holes as (clockwise, outward from its stars), from the hole after its Home entry round to that entry.
_LEAVING = [(1, 5), *((2, out) for out in range(5, -1, -1))]
_ARRIVING = [*((-2, out) for out in range(1, 6)), (-1, 5), (0, 5)]
_BASE_HOLES = [(4, 5), (5, 5), (4, 4), (5, 4)]
_ORIGIN = (0.0, 0.0)

# Okabe and Ito's colours, which the colour-blind can tell apart. Each marble also bears its player's number.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#F0E442", "#CC79A7", "#222222")
_LABELS = ("#FFFFFF", "#FFFFFF", "#FFFFFF", "#222222", "#222222", "#FFFFFF")
_TINTS = ("#A9CFE6", "#F2BE98", "#A5DCC8", "#FAF4A8", "#EDC9DD", "#B5B5B5")
_PAPER, _WOOD, _GRAIN, _HOLE, _INK, _GOLD = "#FBF7EF", "#E6C896", "#C9A267", "#7A5A32", "#33281A", "#FFF1C2"
_HEADER = 3 / 16  # the height of the strip above the board, as a share of the board's reach
_PIPS = {1: "4", 2: "26", 3: "246", 4: "0268", 5: "02468", 6: "023568"}  # the cells of a 3 by 3 grid

WIDTH, HEIGHT = 512, 560  # of an image: multiples of 16, as video encoders like
_OVERSAMPLE = 3
_CELLS_PER_UNIT = {4: (3, 1), 6: (4, 2)}  # by arms: the characters across and down from one hole to the next


def draw_text(game: Game, last_move: Move | None = None) -> str:
    """`game` as lines of text, with a + on the path of `last_move` if that is given. Digits are marbles."""
    rules, geometry = game.rules, geometry_of(game.rules)
    marks: dict[Point, str] = dict.fromkeys(geometry.ring, ".")
    if rules.shortcuts:
        marks |= {**dict.fromkeys(geometry.stars, "*"), (0.0, 0.0): "@"}
    for arm in rules.seats:
        marks[geometry.starts[arm]] = "s"
        marks |= dict.fromkeys(geometry.homes[arm], "h") | dict.fromkeys(geometry.bases[arm], "b")
    if last_move:
        marks |= {geometry.point(last_move.owner, hole): "+" for hole in (last_move.source, *last_move.path) if hole}
    for player, holes in enumerate(game.marbles):
        marks |= {geometry.point(player, hole, slot): str(player) for slot, hole in enumerate(holes)}
    across, down = _CELLS_PER_UNIT[rules.arms]
    cells = {(math.floor(y * down + 0.5), math.floor(x * across + 0.5)): mark for (x, y), mark in marks.items()}
    rows, columns = (range(min(axis), max(axis) + 1) for axis in zip(*cells, strict=True))
    lines = ["".join(cells.get((row, column), " ") for column in columns).rstrip() for row in rows]
    lines += ["", *(f"player {player}: {' '.join(map(str, holes))}" for player, holes in enumerate(game.marbles))]
    winners = " and ".join(map(str, game.winners))
    return "\n".join([*lines, f"won by player {winners}" if winners else f"player {game.player} rolled {game.roll}"])


def draw_svg(game: Game, last_move: Move | None = None) -> str:
    """`game` as an SVG document, with the path of `last_move` if that is given."""
    box = " ".join(f"{part:.3f}" for part in view_box(game.rules))
    placed = (
        f'<g transform="translate({x:.3f} {y:.3f})">{_markup(shapes)}</g>'
        for (x, y), shapes in _pieces(game, last_move)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" width="420" style="background:{_PAPER}">'
        f"{_markup(_empty_board(game.rules))}{''.join(placed)}</svg>"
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
        "headerY": _header_height(rules),
        "board": _markup(_empty_board(rules)),
        "marbles": [_markup(_marble(player)) for player in players],
        "dice": {roll: _markup(_die(roll)) for roll in range(1, 7)},
        "colours": COLOURS,
        "holes": [[geometry.point(player, hole) for hole in geometry.board.holes] for player in players],
        "bases": [list(geometry.bases[arm]) for arm in rules.seats],
    }


def draw_image(game: Game, last_move: Move | None = None) -> Image.Image:
    """`game` as a Pillow image, 512 wide and 560 high, with the path of `last_move` if that is given."""
    board, origin, scale = _painted_board(game.rules)
    image = board.copy()
    for (x, y), shapes in _pieces(game, last_move):
        sprite = _painted_sprite(shapes, scale)
        half = sprite.width // 2
        image.paste(sprite, (round(origin[0] + x * scale) - half, round(origin[1] + y * scale) - half), sprite)
    return image


class Screen:
    """An environment's `render`, in each of its modes."""

    def __init__(self, mode: str | None, fps: int) -> None:
        if mode == "human":
            require_extra("window", 'render_mode="human"', "pygame")
        self._mode, self._fps = mode, fps
        self.last_move: Move | None = None
        self._clock: Any = None  # set while the window is open

    def show(self, game: Game, last_move: Move | None = None) -> None:
        """Note a change of the game. A window shows it at once."""
        self.last_move = last_move
        if self._mode == "human":
            self.render(game)

    def render(self, game: Game) -> np.ndarray | str | None:
        if self._mode is None:
            warnings.warn("render() draws nothing without a render_mode.", stacklevel=3)
            return None
        if self._mode == "ansi":
            return draw_text(game, self.last_move)
        frame = np.array(draw_image(game, self.last_move))
        if self._mode == "rgb_array":
            return frame
        self._display(frame)
        return None

    def _display(self, frame: np.ndarray) -> None:
        import pygame

        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        window = pygame.display.get_surface() if self._clock else None
        if window is None:
            pygame.display.init()
            pygame.display.set_caption("Aggravation")
            window, self._clock = pygame.display.set_mode(picture.get_size()), pygame.time.Clock()
        window.blit(picture, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self._fps)

    def close(self) -> None:
        if self._clock:
            import pygame

            pygame.display.quit()
            self._clock = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_clock": None}


class Geometry:
    """Where every hole lies. Neighbours are one unit apart, the center is (0, 0), and y points down."""

    def __init__(self, rules: Rules) -> None:
        self.board, self.arms = Board(rules), rules.arms
        self.ring = [
            self.on_arm(arm + turn, *spot)
            for arm in range(self.arms)
            for turn, spots in enumerate((_LEAVING, _ARRIVING))
            for spot in spots
        ]
        self.homes = [[self.on_arm(arm, 0, out) for out in range(4, 0, -1)] for arm in range(self.arms)]
        self.bases = [[self.on_arm(arm, *spot) for spot in _BASE_HOLES[: rules.marbles]] for arm in range(self.arms)]
        self.stars = [self.ring[star] for star in self.board.stars]
        self.starts = self.ring[1::ARM_LENGTH]
        self.reach = 1.2 + max(abs(part) for arm in range(self.arms) for part in self.on_arm(arm, 5, 5))

    def on_arm(self, arm: int, across: float, out: float) -> Point:
        angle, radius = 2 * math.pi * arm / self.arms, out + 2 / math.tan(math.pi / self.arms)
        sin, cos = math.sin(angle), math.cos(angle)
        return round(across * cos + radius * sin, 3), round(across * sin - radius * cos, 3)

    def point(self, player: int, hole: int, slot: int = 0) -> Point:
        """Where a player's hole is. In Base, `slot` says which of its holes."""
        arm, place = self.board.rules.seats[player], self.board.place(player, hole)
        if place is None:
            return self.bases[arm][slot] if hole == BASE else self.homes[arm][hole - self.board.home]
        return (0.0, 0.0) if hole == self.board.center else self.ring[place]


geometry_of = functools.lru_cache(maxsize=32)(Geometry)


class Shape(NamedTuple):
    """One part of a picture. `size` is a circle's radius, a line's width or a text's height."""

    kind: str  # circle, polygon, line, or text, which is centered
    points: tuple[Point, ...]
    colour: str
    size: float = 0.0
    text: str = ""


Sprite = tuple[Shape, ...]


def _disc(at: Point, radius: float, colour: str) -> Shape:
    return Shape("circle", (at,), colour, radius)


def _star(at: Point, radius: float, colour: str) -> Shape:
    tips = [(radius * (0.56 if tip % 2 else 1), math.pi * tip / 5) for tip in range(10)]
    corners = ((round(at[0] + r * math.sin(a), 3), round(at[1] - r * math.cos(a), 3)) for r, a in tips)
    return Shape("polygon", tuple(corners), colour)


def view_box(rules: Rules) -> tuple[float, float, float, float]:
    reach = geometry_of(rules).reach
    return -reach, -reach * (1 + _HEADER), 2 * reach, reach * (2 + _HEADER)


@functools.lru_cache(maxsize=32)
def _empty_board(rules: Rules) -> Sprite:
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
    if Board(rules).stars_in_play:
        shapes += [
            _star(at, radius, colour) for at in geometry.stars for radius, colour in ((0.76, _HOLE), (0.66, _GOLD))
        ]
    shapes += [_disc(at, 0.22, _HOLE) for at in holes]
    for player, arm in enumerate(rules.seats):
        for at in (geometry.starts[arm], *geometry.homes[arm]):
            shapes += [_disc(at, 0.26, _HOLE), Shape("text", (at,), _TINTS[player], 0.38, str(player))]
    return tuple(shapes)


def _marble(player: int) -> Sprite:
    return (
        _disc((0.04, 0.06), 0.44, _HOLE),
        _disc(_ORIGIN, 0.44, "#FFFFFF"),
        _disc(_ORIGIN, 0.39, COLOURS[player]),
        Shape("text", (_ORIGIN,), _LABELS[player], 0.54, str(player)),
    )


def _die(roll: int) -> Sprite:
    square = tuple((0.36 * x, 0.36 * y) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)))
    pips = [_disc((0.27 * (int(pip) % 3 - 1), 0.27 * (int(pip) // 3 - 1)), 0.1, _INK) for pip in _PIPS[roll]]
    faces = (Shape("line", square, _INK, 0.36), Shape("line", square, "#FFFFFF", 0.26))
    return (*faces, Shape("polygon", square, "#FFFFFF"), *pips)


def _footprint(player: int, radius: float = 0.1) -> Sprite:
    return _disc(_ORIGIN, radius + 0.04, "#FFFFFF"), _disc(_ORIGIN, radius, COLOURS[player])


def _trail(game: Game, move: Move) -> list[Point]:
    """Dots from the source to the target of the move that led to `game`."""
    emptied = min(game.marbles[move.owner].count(BASE), game.rules.marbles - 1)
    corners = [geometry_of(game.rules).point(move.owner, hole, emptied) for hole in (move.source, *move.path)]
    dots = []
    for (x0, y0), (x1, y1) in itertools.pairwise(corners):
        count = max(1, round(3 * math.hypot(x1 - x0, y1 - y0)))
        dots += [(x0 + (x1 - x0) * dot / count, y0 + (y1 - y0) * dot / count) for dot in range(count)]
    return dots


def _header_height(rules: Rules) -> float:
    return -geometry_of(rules).reach * (1 + _HEADER / 2)


def _pieces(game: Game, last_move: Move | None = None) -> list[tuple[Point, Sprite]]:
    """All that changes during a game, and where it goes: the last move, the marbles, and the header with the die."""
    rules, geometry = game.rules, geometry_of(game.rules)
    placed: list[tuple[Point, Sprite]] = []
    if last_move:
        dots = _trail(game, last_move)
        placed += [(dot, _footprint(last_move.owner, 0.1 if index else 0.2)) for index, dot in enumerate(dots)]
    for player, holes in enumerate(game.marbles):
        placed += [(geometry.point(player, hole, slot), _marble(player)) for slot, hole in enumerate(holes)]
    y, shown = _header_height(rules), game.winners or (game.player,)
    placed += [((-1.9 - index, y), _marble(player)) for index, player in enumerate(reversed(shown))]
    words = "to move" if not game.winners else "win" if len(shown) > 1 else "wins"
    placed.append(((0.0, y), (Shape("text", (_ORIGIN,), _INK, 0.66, words),)))
    return placed if game.winners else [*placed, ((2.0, y), _die(game.roll))]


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


def _markup(shapes: Sprite) -> str:
    return "".join(map(_element, shapes))


def _around(center: Point, radius: float) -> tuple[float, float, float, float]:
    return center[0] - radius, center[1] - radius, center[0] + radius, center[1] + radius


def _paint(shapes: Sprite, size: tuple[int, int], origin: Point, scale: float, backdrop: str) -> Image.Image:
    from PIL import Image, ImageDraw, ImageFont  # here, so that an environment's start-up does not pay for it

    image = Image.new("RGBA", (size[0] * _OVERSAMPLE, size[1] * _OVERSAMPLE), backdrop)
    pen, unit = ImageDraw.Draw(image), scale * _OVERSAMPLE
    for shape in shapes:
        points = [(origin[0] * _OVERSAMPLE + x * unit, origin[1] * _OVERSAMPLE + y * unit) for x, y in shape.points]
        extent = shape.size * unit
        if shape.kind == "text":
            font = ImageFont.load_default(extent)
            pen.text(points[0], shape.text, shape.colour, font, anchor="mm", stroke_width=round(extent / 40))
        elif shape.kind == "polygon":
            pen.polygon(points, shape.colour)
        elif shape.kind == "circle":
            pen.ellipse(_around(points[0], extent), shape.colour)
        else:
            pen.line(points, shape.colour, round(extent))
            for point in points:
                pen.ellipse(_around(point, extent / 2 - 0.5), shape.colour)
    return image.resize(size, Image.Resampling.BOX)


@functools.lru_cache(maxsize=16)
def _painted_board(rules: Rules) -> tuple[Image.Image, Point, float]:
    """The empty board, the pixel of its center, and the pixels to a unit. It is painted once, and then copied."""
    left, top, width, _ = view_box(rules)
    scale = WIDTH / width
    origin = (-left * scale, -top * scale)
    return _paint(_empty_board(rules), (WIDTH, HEIGHT), origin, scale, _PAPER).convert("RGB"), origin, scale


@functools.lru_cache(maxsize=256)
def _painted_sprite(shapes: Sprite, scale: float) -> Image.Image:
    reach = max(abs(x) + abs(y) + s.size * max(1, len(s.text) / 3) for s in shapes for x, y in s.points)
    half = math.ceil(reach * scale) + 1
    return _paint(shapes, (2 * half, 2 * half), (half, half), scale, "#00000000")
