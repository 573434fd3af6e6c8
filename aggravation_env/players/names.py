"""The players that have a name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from ..common.champion_files import V1, V2
from ..engine.scripted import SCRIPTED
from ..rules import Rules, require_rules
from .base import LoadedPlayer
from .champion import make_champion, make_v1, make_v2, v1_plays, v2_plays
from .race import RacePlayer
from .scripted import ScriptedPlayer

SCRIPTED_PLAYERS = SCRIPTED


class Named(NamedTuple):
    make: Callable[[Rules], LoadedPlayer]
    plays: Callable[[Rules], bool] = lambda rules: True


# The solver, which builds on this package, adds `perfect`. List a new name in common/name_clashes.py too.
NAMED: dict[str, Named] = {
    **{name: Named(functools.partial(ScriptedPlayer, name)) for name in SCRIPTED},
    "champion": Named(make_champion, v2_plays),
    V1: Named(make_v1, v1_plays),
    V2: Named(make_v2, v2_plays),
    "race": Named(RacePlayer),
}


def player_names(rules: Rules | None = None) -> tuple[str, ...]:
    """The names of the built-in players; with `rules`, only of those that can play them without a long wait.

    - "random" plays any legal move, and "furthest" the marble nearest Home.
    - "racer" leaves itself the fewest rolls. "hunter" also hits whenever it can, "careful" avoids being hit, and
      "expert" weighs both. These six are scripted, and by far the quickest.
    - "race" is a cheap `ValuePlayer` for any rules. It compares the rolls that the sides need, and ignores danger.
    - "champion-v2" is a trained `PooledNetwork` for any rules.
    - "champion-v1" is a trained `ValueNetwork`, about as strong and several times as quick. It plays with four marbles
      on the default board: 2, 4 or 6 players, or two teams of two. It is far weaker without shortcuts.
    - "champion" is "champion-v1" under exactly the rules that it was trained for, and "champion-v2" under all others.
    - "perfect" is the exact `ValuePlayer` for two players with few marbles.
    """
    return tuple(name for name, named in NAMED.items() if rules is None or named.plays(require_rules(rules)))


def split_depth(name: str) -> tuple[str, int | None]:
    """A player's name, and the search depth that `@N` at its end asks for."""
    stem, _, depth = name.rpartition("@")
    return (stem, int(depth)) if stem and depth.isdecimal() and len(depth) < 9 else (name, None)
