"""Where every hole lies, on both boards. Holes are one unit apart, the center is (0, 0), and y points down."""

from __future__ import annotations

import functools
import math

from ..board import ARM_LENGTH, BASE, Board
from ..rules import Rules

Point = tuple[float, float]

# One arm's holes as (clockwise, outward from its stars), from the hole after its Home entry round to that entry.
_LEAVING = [(1, 5), *((2, out) for out in range(5, -1, -1))]
_ARRIVING = [*((-2, out) for out in range(1, 6)), (-1, 5), (0, 5)]
_BASE_HOLES = [(4, 5), (5, 5), (4, 4), (5, 4)]


class Geometry:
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
