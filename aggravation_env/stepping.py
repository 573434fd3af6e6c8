"""What a step is and how it is rewarded: the options that `GameBatch` and every environment share."""

from __future__ import annotations

import dataclasses

import numpy as np

from .engine.layout import NOBODY
from .engine.loop import CHOICES, MOVES, NO_LIMIT
from .engine.rewards import write_rewards
from .engine.tables import tables_for
from .rules import Rules
from .util.checks import InputError, finite_number, flag, whole_number


@dataclasses.dataclass(frozen=True)
class Stepping:
    asked_about: int = MOVES
    shaping: float = 0.0
    discount: float = 1.0
    max_turns: int = NO_LIMIT

    def rewards(self, rules: Rules, before: np.ndarray, after: np.ndarray, forfeiter: int = NOBODY) -> np.ndarray:
        """[game, player] for the steps between two GAME arrays. `before` is read only with shaping."""
        out = np.empty((len(after), rules.players))
        write_rewards(tables_for(rules), before, after, forfeiter, self.shaping, self.discount, self.max_turns, out)
        return out


PLAIN_STEPS = Stepping()


def stepping_for(
    rules: Rules, skip_forced: bool = False, shaping: float = 0.0, discount: float = 1.0, max_cycles: int | None = None
) -> Stepping:
    """Check the options.

    Args:
        skip_forced: Play the moves that offer no choice without asking, except each player's first of a game.
        shaping: The weight of a reward for each change in a side's lead. It leaves the best policy as it is.
        discount: The learner's discount for each move of its own, from 0 to 1. Shaping needs it to stay
            potential-based, and nothing else reads it.
        max_cycles: Truncate a game after this many rounds of the table, but not before its first step.
    """
    if not 0 <= finite_number("discount", discount) <= 1:
        raise InputError(f"discount must be from 0 to 1, not {discount}.")
    return Stepping(
        asked_about=CHOICES if flag("skip_forced", skip_forced) else MOVES,
        shaping=finite_number("shaping", shaping),
        discount=float(discount),
        max_turns=NO_LIMIT if max_cycles is None else rules.players * whole_number("max_cycles", max_cycles, 1, 10**12),
    )
