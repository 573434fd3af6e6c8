"""What a step is and how it is rewarded, in `GameBatch` and in every environment."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from .engine.layout import NOBODY
from .engine.loop import CHOICES, MOVES, NO_LIMIT
from .engine.rewards import write_rewards
from .engine.tables import tables_for
from .rules import Rules
from .util.checks import InputError, finite_number, flag, shown, whole_number
from .util.imports import import_name, is_import_path

RewardFunction = Callable[[Any, np.ndarray], Any]  # of `States` and actions


@dataclasses.dataclass(frozen=True)
class StepOptions:
    """What a step is and how it is rewarded. `GameBatch` and every environment take these options as keywords.

    Args:
        skip_forced: Play the moves that offer no choice without asking, except each player's first of a game.
        shaping: The weight of a reward for each change in a side's lead. It leaves the best policy as it is.
        discount: The learner's discount for each move of its own, from 0 to 1. Shaping needs it to stay
            potential-based, and nothing else reads it.
        max_cycles: Truncate a game after this many rounds of the table, but not before its first step.
        reward: Your own reward, which is added to the game's: a function, or its "module:name". It takes `States` of
            n rolls before they are played and their actions [n], `PASS` where a roll cannot be used, and returns
            each player's reward [n, players]. It is shown every roll once, those of opponents and forced moves too.
            What the rolls before a game's first step earn is paid with that step.

    Raises:
        InputError: An option has a bad value.
    """

    skip_forced: bool = False
    shaping: float = 0.0
    discount: float = 1.0
    max_cycles: int | None = None
    reward: RewardFunction | None = None

    def __post_init__(self) -> None:
        vars(self).update(
            skip_forced=flag("skip_forced", self.skip_forced),
            shaping=finite_number("shaping", self.shaping),
            discount=finite_number("discount", self.discount),
            max_cycles=None if self.max_cycles is None else whole_number("max_cycles", self.max_cycles, 1, 10**12),
            reward=None if self.reward is None else _reward_function(self.reward),
        )
        if not 0 <= self.discount <= 1:
            raise InputError(f"discount must be from 0 to 1, not {self.discount:g}.")

    def _stepping(self, rules: Rules) -> Stepping:
        max_turns = NO_LIMIT if self.max_cycles is None else rules.players * self.max_cycles
        return Stepping(CHOICES if self.skip_forced else MOVES, self.shaping, self.discount, max_turns)


@dataclasses.dataclass(frozen=True)
class Stepping:
    """The `StepOptions` for one set of rules, as the numbers that the engine takes."""

    asked_about: int = MOVES
    shaping: float = 0.0
    discount: float = 1.0
    max_turns: int = NO_LIMIT

    def rewards(self, rules: Rules, before: np.ndarray, after: np.ndarray, forfeiter: int = NOBODY) -> np.ndarray:
        """[game, player]: the rewards for the steps between two GAME arrays. `before` is read only with shaping."""
        out = np.empty((len(after), rules.players))
        write_rewards(tables_for(rules), before, after, forfeiter, self.shaping, self.discount, self.max_turns, out)
        return out


PLAIN_STEPS = Stepping()


def _reward_function(given: Any) -> RewardFunction:
    function = import_name(given) if isinstance(given, str) and is_import_path(given) else given
    if not callable(function) or isinstance(function, type):
        raise InputError(f"reward must be a function of states and actions, or its module:name, not {shown(given)}.")
    return function
