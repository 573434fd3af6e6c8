"""A user's reward function. The game loop logs its rolls, and the function is asked about the log in one call.

A game has rolls before its first step, such as the opponents' first moves. What those earn is owed until that step, so
the rewards of a game always add up to those of all its rolls.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .engine.layout import copy_of
from .engine.loop import RollLog, empty_log, is_full
from .rules import Rules
from .states import States, checked_answer
from .stepping import RewardFunction
from .util.checks import InputError
from .util.imports import name_of
from .util.pickling import OwnsArrays

_OWED = "owed"  # among saved games
_LONGEST_LOG = 1 << 20


class OwnReward(OwnsArrays):
    """The accounts of `size` games: for every player, or with `learner_only` for the one in each game's `seat`.

    In a log, `rows` has a game's row for a roll of its step, and `size` more for a roll before a new game's first step.
    """

    def __init__(self, function: RewardFunction, rules: Rules, size: int, learner_only: bool = False) -> None:
        self._function, self._rules, self._size = function, rules, size
        self._label = f"The reward function {name_of(function).strip('<>')}"
        self._owed = np.zeros(size if learner_only else (size, rules.players))
        self._log_length = min(256 + 12 * size, _LONGEST_LOG)

    def new_log(self) -> RollLog:
        return empty_log(self._log_length)

    def earned(self, log: RollLog) -> np.ndarray:
        """What the rolls in `log` earn in the step, and before the first step of new games: [2, game, ...]."""
        used, players = log.used[0], self._rules.players
        states, rows = States._around(self._rules, log.positions[:used]), log.rows[:used]
        paid = checked_answer(self._label, self._function, states, log.actions[:used], (players,), np.float64)
        if self._owed.ndim == 1:
            paid = paid.take(players * np.arange(used) + log.seats[:used])
        else:
            rows = players * rows[:, None] + np.arange(players)
        return np.bincount(rows.ravel(), paid.ravel(), 2 * self._owed.size).reshape(2, *self._owed.shape)

    def earned_by(self, play: Callable[[RollLog], object], games: np.ndarray) -> np.ndarray:
        """What the rolls earn that `play` makes in `games`. If the function fails, the games are as they were."""
        before = copy_of(games)
        try:
            play(log := self.new_log())
            while is_full(log):  # the dice are fixed, so with a longer log the same is played again
                games[:], self._log_length = before, 2 * self._log_length
                play(log := self.new_log())
            return self.earned(log)
        except BaseException:
            games[:] = before
            raise

    def pay(self, earned: np.ndarray) -> np.ndarray:
        """The rewards of a step."""
        rewards, self._owed[:] = self._owed + earned[0], earned[1]
        return rewards

    def begin(self, earned: np.ndarray, rows: np.ndarray | slice = slice(None)) -> None:
        """New games have replaced those in `rows`."""
        self._owed[rows] = earned[1][rows]

    def state_dict(self) -> dict[str, np.ndarray]:
        return {_OWED: self._owed.copy()}

    def load_state_dict(self, arrays: Mapping[str, Any]) -> None:
        owed = np.asarray(arrays.get(_OWED))
        if owed.shape != self._owed.shape or owed.dtype.kind != "f" or not np.isfinite(owed).all():
            raise InputError("The games were saved without this reward function. Load them with their own options.")
        self._owed = owed.astype(np.float64)


def games_in(arrays: Any, reward: OwnReward | None) -> Any:
    """Saved games without what the `reward` has added to them."""
    if reward and isinstance(arrays, Mapping):
        return {name: array for name, array in arrays.items() if name != _OWED}
    return arrays
