"""The players that have a name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from ..engine.scripted import SCRIPTED
from ..rules import Rules, require_rules
from .base import LoadedPlayer
from .champion import has_champion, make_champion
from .race import RacePlayer
from .scripted import ScriptedPlayer

SCRIPTED_PLAYERS = SCRIPTED


class Named(NamedTuple):
    make: Callable[[Rules], LoadedPlayer]
    plays: Callable[[Rules], bool] = lambda rules: True
    yields_to_path: bool = False  # for a name that came after the first release, when it could be a run's


# The solver, which builds on this package, adds `perfect`.
NAMED: dict[str, Named] = {
    **{name: Named(functools.partial(ScriptedPlayer, name)) for name in SCRIPTED},
    **{name: Named(functools.partial(make_champion, name), has_champion) for name in ("champion", "champion-v1")},
    "race": Named(RacePlayer, yields_to_path=True),
}


def player_names(rules: Rules | None = None) -> tuple[str, ...]:
    """The names of the built-in players; with `rules`, only of those that can play them without a long wait.

    - "random" plays any legal move, and "furthest" the marble nearest Home.
    - "racer" leaves itself the fewest rolls. "hunter" also hits whenever it can, "careful" avoids being hit, and
      "expert" weighs both. These six are scripted, and by far the quickest.
    - "race" is a cheap `ValuePlayer` for any rules. It compares the rolls that the sides need, and ignores danger.
    - "champion", also "champion-v1", is a trained `ValuePlayer` and the strongest. It plays with four marbles on
      the default board: 2, 4 or 6 players, or two teams of two.
    - "perfect" is the exact `ValuePlayer` for two players with few marbles.
    """
    return tuple(name for name, named in NAMED.items() if rules is None or named.plays(require_rules(rules)))


def split_depth(name: str) -> tuple[str, int | None]:
    """A player's name, and the search depth that `@N` at its end asks for."""
    stem, _, depth = name.rpartition("@")
    return (stem, int(depth)) if stem and depth.isdecimal() and len(depth) < 9 else (name, None)
