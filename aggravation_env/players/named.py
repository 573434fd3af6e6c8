"""Players by name."""

from __future__ import annotations

import numpy as np

from ..checks import one_of, shown
from ..engine.tables import tables_for
from ..rules import Rules, require_rules
from .base import BatchPlayer, OneByOne, Player
from .scripted import RANDOM, SCRIPTED, scripted_actions

CHAMPIONS = ("champion", "champion-v1")
PLAYER_NAMES = (*SCRIPTED, *CHAMPIONS)


class ScriptedPlayer(BatchPlayer):
    _code: int

    def __init__(self, name: str, rules: Rules, seed: int | None) -> None:
        super().__init__(name, rules, seed)
        self._code = SCRIPTED.index(name)
        self._deterministic = self._code != RANDOM

    def _act(self, games: np.ndarray) -> np.ndarray:
        actions = np.empty(len(games), np.int64)
        scripted_actions(tables_for(self.rules), games, self._code, actions)
        return actions


def split_depth(name: str) -> tuple[str, int | None]:
    """A player's name, and the search depth that `@N` at its end asks for."""
    stem, _, depth = name.rpartition("@")
    return (stem, int(depth)) if stem and depth.isdecimal() and len(depth) < 9 else (name, None)


def make_player(
    name: str, rules: Rules | None = None, seed: int | None = None, *, depth: int | None = None
) -> BatchPlayer:
    """A scripted player or "champion". `depth`, or "champion@2", is the rolls that it searches ahead."""
    rules = Rules() if rules is None else require_rules(rules)
    name, named_depth = split_depth(name) if isinstance(name, str) else (name, None)
    name, depth = one_of("player", name, PLAYER_NAMES), named_depth if depth is None else depth
    if name in CHAMPIONS:
        from .champion import make_champion

        return make_champion(name, rules, depth or 0)
    if depth:
        raise ValueError(f"{name} cannot search. A depth is for champion and other value networks.")
    return ScriptedPlayer(name, rules, seed)


def as_batch_player(player: str | Player, rules: Rules) -> BatchPlayer:
    if isinstance(player, str):
        return make_player(player, rules)
    if isinstance(player, BatchPlayer):
        player._require(rules)
        return player
    if isinstance(player, type) or not callable(getattr(player, "choose", None)):
        raise ValueError(f"A player is a name or an object with a `choose` method, not {shown(player)}.")
    return OneByOne(player, rules)
