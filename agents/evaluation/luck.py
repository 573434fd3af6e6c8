"""Whose values judge luck: what a roll was worth above the average roll. Its mean is zero for any values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from aggravation_env import (
    InputError,
    LoadedPlayer,
    PlayerError,
    Rules,
    States,
    ValuePlayer,
    load_player,
    make_player,
    player_names,
)
from aggravation_env.common.champion_files import V1, V1_FILES
from aggravation_env.common.checks import nearest
from aggravation_env.common.files import path_exists
from aggravation_env.common.imports import import_object, is_import_path
from aggravation_env.common.name_clashes import warn_if_hidden

# The most games in one call, by players, for which "auto" takes the values of champion-v1: a second or two of work.
# They are only a little sharper than those of race, which take a twentieth of the time.
_CHAMPION_GAMES = {2: 2_000, 4: 400, 6: 100}


class _FunctionValues(ValuePlayer):
    """From marbles [position, player, marble] and who is to roll [position] to chances [position, side]."""

    def __init__(self, function: Callable[[np.ndarray, np.ndarray], Any], rules: Rules, name: str) -> None:
        super().__init__(lambda states: function(states.marbles, states.player), rules, name=name, check_range=False)

    def luck(self, states: States, side: Any) -> np.ndarray:
        try:
            return super().luck(states, side)
        except PlayerError as error:  # it is an argument and no player, so callers expect a ValueError
            raise InputError(
                f"The estimate {error}\nA function is called with marbles and who is to roll. If it takes States, "
                "pass ValuePlayer(function, rules), or an object with a values(states) method."
            ) from error


def luck_judge(luck: Any, rules: Rules, games: int) -> ValuePlayer | None:
    word = luck.strip().lower() if isinstance(luck, str) else None
    if word in ("none", "auto", "race"):
        warn_if_hidden(luck, "the built-in luck estimate")
    if luck is None or word == "none":
        return None
    if word in ("auto", "race"):
        affordable = word == "auto" and V1 in player_names(rules) and games <= _CHAMPION_GAMES.get(rules.players, 0)
        champion = "champion" if rules in V1_FILES else V1
        return require_values(make_player(champion if affordable else "race", rules))
    name = None
    if word is not None and not path_exists(luck):
        if is_import_path(luck):
            name, luck = luck, import_object(luck)
        elif word.isalpha() and word not in player_names():
            known = ("auto", "race", "none", "champion", "perfect")
            raise InputError(f"Unknown luck estimate {luck!r}. {nearest(luck, known)}")
    player = load_player(luck, rules, name=name)
    if not isinstance(player, ValuePlayer) and callable(luck) and not hasattr(luck, "choose"):
        return _FunctionValues(luck, rules, player.name)
    return require_values(player)


def require_values(player: LoadedPlayer) -> ValuePlayer:
    if not isinstance(player, ValuePlayer):
        raise InputError(
            f"{player.name} has no values to judge by. Use race, champion, a value network, or an object with "
            "a values(states) method."
        )
    return player
