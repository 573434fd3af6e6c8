"""One game of a vector environment, for code that asks each environment in turn."""

from __future__ import annotations

import dataclasses
import difflib
import inspect
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from ..common.checks import InputError
from ..game import Game
from .single import AggravationEnv

if TYPE_CHECKING:
    from .vector import AggravationVectorEnv

_OPTIONS = frozenset(inspect.signature(AggravationEnv).parameters)


def _shared(name: str) -> Any:
    return property(lambda self: getattr(self._vector, name))


class SubEnv:
    """It has the attributes and methods of `AggravationEnv`, but for `reset` and `step`."""

    observation_space, action_space = _shared("single_observation_space"), _shared("single_action_space")
    rules, render_mode, metadata = _shared("rules"), _shared("render_mode"), _shared("metadata")
    task = _shared("task")  # if the vector has one
    np_random = _shared("np_random")

    def __init__(self, vector: AggravationVectorEnv, index: int) -> None:
        self._vector, self._index = vector, index

    @property
    def unwrapped(self) -> SubEnv:
        return self

    @property
    def spec(self) -> EnvSpec | None:
        if (spec := self._vector.spec) is None:
            return None
        options = {name: option for name, option in spec.kwargs.items() if name in (*_OPTIONS, "task")}
        return dataclasses.replace(spec, kwargs=options, max_episode_steps=self._vector._max_episode_steps)

    @property
    def np_random_seed(self) -> int:
        return self._vector._seeds[self._index]

    @property
    def game(self) -> Game:
        return self._vector.game(self._index)

    @property
    def opponents(self) -> Any:
        return self._vector._games.opponents.given(self._index)

    def set_opponents(self, opponents: Any) -> None:
        self._vector.set_opponents(opponents, [self._index])

    def action_masks(self) -> np.ndarray:
        return self._vector._games.action_masks(self._index)

    def render(self) -> Any:
        return self._vector._screens.render(self._index)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "opponents":
            self.set_opponents(value)
        elif name in _OPTIONS or name == "max_episode_steps" or hasattr(SubEnv, name):
            raise InputError(f"{name} is fixed when the environment is made. Only the opponents can change later.")
        else:
            if not name.startswith("_") and difflib.get_close_matches(name, ["opponents"], cutoff=0.8):
                warnings.warn(f"Setting {name} changes no opponents. Did you mean opponents?", stacklevel=3)
            super().__setattr__(name, value)
