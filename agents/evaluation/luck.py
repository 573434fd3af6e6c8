"""Luck: what a roll was worth above the average roll. Its mean is zero whatever the estimate."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from aggravation_env.checks import nearest
from aggravation_env.files import PathLike
from aggravation_env.lookahead import Estimator, ValuePlayer, roll_values
from aggravation_env.players.base import Player
from aggravation_env.players.champion import champion_values, has_champion
from aggravation_env.rules import Rules

from ..players.foreign import import_agent, is_import_path
from ..players.loading import NAMES, checkpoint_path, load_player
from .race import RaceEstimate

# From marbles [position, player, marble] and who is to roll [position] to chances [position, side].
ValueFunction = Callable[[np.ndarray, np.ndarray], Any]
LuckSpec: TypeAlias = PathLike | Player | ValueFunction | None

# The most games in one call, by players, for which "auto" takes the champion's values: a few seconds of work.
_CHAMPION_GAMES = {2: 20_000, 4: 4_000, 6: 1_000}


class _FunctionEstimate(Estimator):
    _thread_safe = False

    def __init__(self, name: str, rules: Rules, function: ValueFunction) -> None:
        self.name, self.rules, self._function = name, rules, function

    def estimate(self, games: np.ndarray) -> np.ndarray:
        marbles = games["marbles"][:, : self.rules.players, : self.rules.marbles].astype(np.int64)
        try:
            values = np.array(self._function(marbles, games["player"].astype(np.int64)), np.float32, order="C")
        except Exception as error:
            raise ValueError(f"The estimate {self.name} raised {error!r}.") from error
        if values.shape != (len(games), self.rules.sides) or not np.isfinite(values).all():
            raise ValueError(
                f"The estimate {self.name} must return finite numbers of shape "
                f"{(len(games), self.rules.sides)}, one for each position and side; it gave {values.shape}."
            )
        return values


def estimator_for(luck: LuckSpec, rules: Rules, games: int) -> Estimator | None:
    if isinstance(luck, str) and luck.strip().lower() in ("auto", "race", "none"):
        luck = luck.strip().lower()
    if luck is None or luck == "none":
        return None
    if luck == "auto" and has_champion(rules) and games <= _CHAMPION_GAMES[rules.players]:
        return champion_values(rules)
    if luck in ("auto", "race"):
        return RaceEstimate(rules)
    if isinstance(luck, str) and not checkpoint_path(luck) and luck.lower() not in NAMES:
        if not is_import_path(luck):
            known = ("auto", "race", "none", "champion", "perfect")
            raise ValueError(f"Unknown luck estimate {luck!r}. {nearest(luck, known)}")
        return _FunctionEstimate(luck, rules, import_agent(luck))
    if not isinstance(luck, str | os.PathLike | Player) and callable(luck):
        return _FunctionEstimate(getattr(luck, "__name__", "function"), rules, luck)
    player = load_player(luck, rules)
    if not isinstance(player, ValuePlayer):
        raise ValueError(f"{player.name} has no values to judge luck by. Use race, champion or a value network.")
    return player._estimator


def luck_of(estimator: Estimator, games: np.ndarray) -> np.ndarray:
    """The luck of each game's roll, for the side of its `seat`."""
    if isinstance(estimator, RaceEstimate):
        return estimator.luck(games)
    rows = np.arange(len(games))
    values = roll_values(estimator, games)[rows, :, games["seat"] % estimator.rules.sides].astype(np.float64)
    return values[rows, games["roll"] - 1] - values.mean(axis=1)
