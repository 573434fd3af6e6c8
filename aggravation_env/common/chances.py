"""From a value network's outputs to each side's chance of winning."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Chances:
    """A function of `States` for a `ValuePlayer`. The network's logits are in turn order from the side to roll."""

    logits: Callable[[np.ndarray], np.ndarray]
    observation: str

    def __call__(self, states: Any) -> np.ndarray:
        logits, sides = self.logits(states.observe(self.observation)), states.rules.sides
        # Sides first, since NumPy is slow along a short last axis.
        by_side = logits[np.arange(len(states)), (np.arange(sides)[:, None] - states.player) % sides]
        odds = np.exp(by_side - by_side.max(axis=0))
        return (odds / odds.sum(axis=0)).T
