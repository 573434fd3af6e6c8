"""A Gymnasium spec that can be written as JSON."""

from __future__ import annotations

import dataclasses
import enum
import os
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from ..players.pools import OpponentPool


def _plain(option: Any) -> Any:
    """The same option in a form that `json` can write, if it has one. Gymnasium itself makes a dict of `Rules`."""
    if isinstance(option, OpponentPool):
        return {"players": _plain(option.players), "weights": option.weights}
    if isinstance(option, enum.Enum):
        return option.value
    if isinstance(option, np.generic):
        return option.item()
    if isinstance(option, os.PathLike):  # "./expert" is a file, and "expert" is a built-in player
        return os.path.join(os.curdir, option)
    if type(option) is dict:
        return {key: _plain(item) for key, item in option.items()}
    return [_plain(item) for item in option] if isinstance(option, list | tuple) else option


class PlainSpec:
    """For an environment, which is given its `spec` by `gymnasium.make`."""

    _spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        """How Gymnasium made this environment, or None if it did not."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and dataclasses.replace(spec, kwargs=_plain(spec.kwargs))
