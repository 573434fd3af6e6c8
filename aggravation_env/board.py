"""The holes of the board and every path across it: the one statement of how marbles move.

Holes are numbered from the mover's own seat. The engine compiles `paths` into tables.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .rules import Rules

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
    rules: Rules

    @property
    def home(self) -> int:
        """The first Home hole, which is also the length of the ring."""
        return ARM_LENGTH * self.rules.arms

    @property
    def center(self) -> int:
        return self.home + HOME_LENGTH

    @property
    def holes(self) -> range:
        return range(self.center + 1)

    @property
    def stars(self) -> range:
        return range(FIRST_STAR, self.home, ARM_LENGTH)

    def is_home(self, hole: int) -> bool:
        return self.home <= hole < self.center

    def place(self, player: int, hole: int) -> int | None:
        """A number for a shared hole on which all players agree; None in Base and Home."""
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
                if hole + roll - 1 in self.stars:
                    yield self.rules.arms, (*_walk(hole, roll - 1), self.center)

    def _star_hops(self, hole: int, roll: int) -> Iterator[tuple[int, Path]]:
        if hole not in self.stars:
            return
        ahead = [star for star in self.stars if star > hole][:roll]
        for hops, star in enumerate(ahead, start=1):
            if self.rules.star_exit == "any" or hops == len(ahead):
                yield hops, (*ahead[:hops], *_walk(star, roll - hops))

    def _out_of_center(self, roll: int) -> Iterator[tuple[int, Path]]:
        if roll != 1:
            return
        for route, star in enumerate(self.stars):
            if self.rules.center_exit == "any" or star == self.stars[-1]:
                yield route, (star,)


def _walk(hole: int, count: int) -> Path:
    return tuple(range(hole + 1, hole + count + 1))
