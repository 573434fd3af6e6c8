"""The holes of the board and every path across it: the one statement of how a marble moves.

`Board.paths` has the rules for Base, the track, the stars and the center. Holes are numbered from the mover's own
seat. The engine turns the paths into tables, and `engine/moves.py` adds what other marbles do to them.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .rules import Rules, require_rules
from .util.checks import InputError, whole_numbers

BASE = 0
START = 1
ARM_LENGTH = 14
FIRST_STAR = 6
HOME_LENGTH = 4
ROLLS = range(1, 7)
STARTING_ROLLS = (1, 6)

Path = tuple[int, ...]


@dataclass(frozen=True)
class Board:
    """The holes of a board, in the numbering that every player uses from its own seat.

    Base is 0 and Start is 1. The track follows, then the four holes of Home, then the center.

    Args:
        rules: The rules, which fix the board's size and its shortcuts.
    """

    rules: Rules

    def __post_init__(self) -> None:
        require_rules(self.rules)

    @property
    def home(self) -> int:
        """The first Home hole, which is also the length of the ring."""
        return ARM_LENGTH * self.rules.arms

    @property
    def center(self) -> int:
        """The center, which has the highest number."""
        return self.home + HOME_LENGTH

    @property
    def holes(self) -> range:
        """Every hole, from Base to the center."""
        return range(self.center + 1)

    @property
    def stars(self) -> range:
        """The stars, in the order in which a marble meets them."""
        return range(FIRST_STAR, self.home, ARM_LENGTH)

    @property
    def stars_in_play(self) -> range:
        """The `stars`, or none under rules that make them holes like any other."""
        return self.stars if self.rules.shortcuts or self.rules.safe_stars else range(0)

    def is_home(self, hole: int) -> bool:
        """Whether `hole` is one of the four of Home."""
        return self.home <= hole < self.center

    def place(self, player: int, hole: int) -> int | None:
        """A number for `hole` of `player` on which all players agree; None in Base and Home, which are private."""
        if hole == self.center:
            return hole
        if hole == BASE or self.is_home(hole):
            return None
        return (hole + ARM_LENGTH * self.rules.seats[player]) % self.home

    def paths(self, hole: int, roll: int) -> Iterator[tuple[int, Path]]:
        """Each route from `hole` with `roll` on an empty board, and the holes that it steps on."""
        if hole == BASE:
            if roll in STARTING_ROLLS:
                yield 0, (START,)
        elif hole == self.center:
            yield from self._out_of_center(roll)
        else:
            if hole + roll < self.center:
                yield 0, _walk(hole, roll)
            if self.rules.shortcuts:
                yield from self._star_hops(hole, roll)
                if hole + roll - 1 in self.stars:  # the last count steps from a star into the center
                    yield self.rules.arms, (*_walk(hole, roll - 1), self.center)

    def _star_hops(self, hole: int, roll: int) -> Iterator[tuple[int, Path]]:
        """A move that begins on a star may hop along the stars, at one count a hop, and walks the rest of its roll.

        Its route is the number of hops. With `star_exit="home"`, it hops until its count or its stars run out.
        """
        if hole not in self.stars:
            return
        ahead = [star for star in self.stars if star > hole][:roll]
        for hops, star in enumerate(ahead, start=1):
            if self.rules.star_exit == "any" or hops == len(ahead):
                yield hops, (*ahead[:hops], *_walk(star, roll - hops))

    def _out_of_center(self, roll: int) -> Iterator[tuple[int, Path]]:
        """A 1 takes a marble from the center to any star, or with `center_exit="home"` only to its last."""
        if roll != 1:
            return
        for route, star in enumerate(self.stars):
            if self.rules.center_exit == "any" or star == self.stars[-1]:
                yield route, (star,)


def _walk(hole: int, count: int) -> Path:
    return tuple(range(hole + 1, hole + count + 1))


def translate_holes(rules: Rules, holes: Any, player: Any, viewer: Any) -> np.ndarray:
    """A player's holes as another player numbers them.

    Args:
        rules: The rules.
        holes: A hole, or an array of holes of any shape, in the numbering of `player`.
        player: Whose holes they are: one number, or an array that broadcasts with `holes`.
        viewer: Whose numbering is wanted: one number, or an array that broadcasts with `holes`.

    Returns:
        An int64 array of the broadcast shape. It holds -1 where the viewer has no number for the place: in the
        other player's Base and Home, and on the one track hole that the viewer's marbles never pass.

    Raises:
        InputError: A hole or a player does not exist, or the shapes do not broadcast.
    """
    indices = (
        whole_numbers("player", player, 0, require_rules(rules).players - 1),
        whole_numbers("holes", holes, BASE, Board(rules).center),
        whole_numbers("viewer", viewer, 0, rules.players - 1),
    )
    try:
        np.broadcast_shapes(*(index.shape for index in indices))
    except ValueError:
        shapes = ", ".join(str(index.shape) for index in indices)
        raise InputError(f"The shapes of player, holes and viewer must broadcast, but they are {shapes}.") from None
    return np.asarray(_translations(rules)[indices])


@functools.lru_cache(maxsize=64)
def _translations(rules: Rules) -> np.ndarray:
    """[player, hole, viewer]: the viewer's number for the player's hole, or -1."""
    board, players = Board(rules), range(rules.players)
    places = [[board.place(player, hole) for hole in board.holes] for player in players]
    table = np.empty((rules.players, len(board.holes), rules.players), np.int64)
    for viewer in players:
        hole_at = {place: hole for hole, place in enumerate(places[viewer]) if place is not None}
        table[:, :, viewer] = [[-1 if place is None else hole_at.get(place, -1) for place in row] for row in places]
        table[viewer, :, viewer] = board.holes
    return table
