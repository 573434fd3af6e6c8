"""The players that have a name. How each scripted one scores a move is in `engine/scripted.py`.

Results against a champion get cited, so its weights never change: stronger ones take a new name.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..engine.features.marble_sets import racing_tables
from ..engine.features.race import known_moves, race_luck, race_record, race_values
from ..engine.scripted import RANDOM, SCRIPTED, scripted_actions
from ..engine.tables import tables_for
from ..formats.checkpoint import V1, V1_FILES, V2, champion_checkpoint
from ..rules import Rules, require_rules, stated_options
from ..states import States
from ..util.checks import InputError
from .base import LoadedPlayer
from .networks import Network, PooledNetwork, ValueNetwork
from .values import CompiledValuePlayer

SCRIPTED_PLAYERS = SCRIPTED
# v1 was not trained for these options, but has been measured under them. Any other must match.
_V1_TOLERATES = ("star_exit", "center_exit", "shortcuts", "safe_stars", "unused_six_rolls_again")
# v2 was trained for all values of these. An option that is added later must be at its default.
_V2_OPTIONS = ("players", "arms", "teams", "marbles", *_V1_TOLERATES)


class ScriptedPlayer(LoadedPlayer):
    _script: int

    def __init__(self, name: str, rules: Rules) -> None:
        super().__init__(name, rules)
        self._script = SCRIPTED.index(name)
        self.deterministic = self._script != RANDOM

    def _act(self, states: States) -> np.ndarray:
        actions = np.empty(len(states), np.int64)
        scripted_actions(tables_for(self.rules), states._games, self._script, actions)
        return actions


class RacePlayer(CompiledValuePlayer):
    """A cheap value estimate for any rules, from the rolls that each side would need alone on the board."""

    def __init__(self, rules: Rules) -> None:
        super().__init__("race", rules)

    def _estimate(self, states: States) -> np.ndarray:
        values = np.empty((len(states), self.rules.sides), np.float32)
        race_values(racing_tables(self.rules), states._games, race_record(self.rules).copy(), values)
        return values

    def _luck(self, states: States, sides: np.ndarray) -> np.ndarray:
        if self.depth:
            return super()._luck(states, sides)
        luck, race, sides = np.empty(sides.shape), race_record(self.rules).copy(), sides.copy()
        race_luck(racing_tables(self.rules), states._games, sides, race, known_moves(self.rules), luck)
        return luck


def _v1_file(rules: Rules) -> str | None:
    table = {name: value for name, value in stated_options(rules).items() if name not in _V1_TOLERATES}
    return V1_FILES.get(Rules(**table))


def v1_plays(rules: Rules) -> bool:
    return _v1_file(rules) is not None


def v2_plays(rules: Rules) -> bool:
    return all(option in _V2_OPTIONS for option in stated_options(rules))


@functools.cache
def _v1_network(file: str) -> Network:
    return Network(champion_checkpoint(file).layers())


def make_v1(rules: Rules, name: str = V1) -> ValueNetwork:
    file = _v1_file(rules)
    if file is None:
        raise InputError(
            f"{name} has no weights for {rules!r}. It plays with four marbles on the default board: 2, 4 "
            f"or 6 players, or 4 in 2 teams. Use {V2}."
        )
    return ValueNetwork(_v1_network(file), rules, name=name)


def make_v2(rules: Rules, name: str = V2) -> PooledNetwork:
    if not v2_plays(rules):
        raise InputError(
            f"{name} has no weights for {rules!r}. Use expert, or train a player with `aggravation train "
            "champion-four` and --set rules.OPTION=VALUE."
        )
    return PooledNetwork(champion_checkpoint(V2).pooled_layers(rules), rules, name=name)


def make_champion(rules: Rules) -> ValueNetwork | PooledNetwork:
    """The quicker v1 under exactly the rules that it was trained for, and else v2."""
    if rules in V1_FILES:
        return make_v1(rules, "champion")
    champion = make_v2(rules, "champion")
    champion.notes = (f"Under these rules it is {V2}.",)
    return champion


class Named(NamedTuple):
    """How to make a built-in player, and whether it can play some rules without a long wait."""

    make: Callable[[Rules], LoadedPlayer]
    plays: Callable[[Rules], bool] = lambda rules: True


# The solver, which builds on this package, adds `perfect`.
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
