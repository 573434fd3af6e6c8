"""The observation spaces, for one game and for many."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from ..observations import Observation, observation_bounds
from ..rules import Rules

_BOUNDS = ("low", "high", "bounded_below", "bounded_above")


def observation_space(rules: Rules, observation: str | Observation, with_mask: bool = False) -> spaces.Space:
    plain = spaces.Box(*observation_bounds(rules, observation), dtype=np.float32)
    if not with_mask:
        return plain
    return spaces.Dict(observation=plain, action_mask=spaces.Box(0, 1, (rules.num_actions,), np.int8))


def batched(space: Any, size: int) -> spaces.Space:
    """Equal to Gymnasium's `batch_space`, whose bounds take two and a half times the memory of the observations."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, batched(part, size)) for key, part in space.items()])
    return _BatchedBox(space, size)


class _BatchedBox(spaces.Box):
    """A box for many games, which stores the bounds of one."""

    def __init__(self, single: spaces.Box, size: int) -> None:
        vars(self).update(vars(single))
        spaces.Space.__init__(self, (size, *single.shape), single.dtype)
        self._repeat_bounds()

    def _repeat_bounds(self) -> None:
        for name in _BOUNDS:
            setattr(self, name, np.broadcast_to(getattr(self, name), self.shape))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {name: getattr(self, name)[0] for name in _BOUNDS}

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        self._repeat_bounds()
