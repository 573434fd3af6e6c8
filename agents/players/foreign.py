"""Users' own agents: `module:name`, and functions from batched observations and masks to actions."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from aggravation_env.checks import nearest, shown
from aggravation_env.engine.observations import OBSERVATIONS
from aggravation_env.engine.views import masks_of, observations_of
from aggravation_env.game import Game
from aggravation_env.players.base import BatchPlayer, PlayerError
from aggravation_env.rules import Rules

Policy = Callable[[np.ndarray, np.ndarray], Any]

imported_modules: set[str] = set()  # Ray's workers may not have these, so they are sent along


class FunctionPlayer(BatchPlayer):
    _thread_safe = False

    def __init__(self, name: str, rules: Rules, policy: Policy, kind: int) -> None:
        super().__init__(name, rules)
        self._policy, self._kind = policy, kind

    def _act(self, games: np.ndarray) -> np.ndarray:
        observations, masks = observations_of(self.rules, games, self._kind), masks_of(self.rules, games)
        try:
            answer = self._policy(observations, masks.copy())
            actions = np.asarray(answer)
        except Exception as error:
            if len(games) > 1:  # halve the batch until the position at fault is alone
                for half in np.array_split(games, 2):
                    self._act(half)
            raise PlayerError(
                f"{self.name} raised {error!r} at {self._game(games, 0)!r}\nIt was given "
                f'"{OBSERVATIONS[self._kind]}" observations of {observations.shape[1]} numbers. If it expects '
                "others, give its rules and --observation."
            ) from error
        if actions.shape != (len(games),) or actions.dtype.kind not in "iu":
            raise PlayerError(
                f"{self.name} must return {len(games)} integer actions, one for each row, but returned "
                f"{shown(answer)} at {self._game(games, 0)!r}"
            )
        legal = (masks.view(bool) & (actions[:, None] == np.arange(masks.shape[1]))).any(axis=1)
        if not legal.all():
            row = int(legal.argmin())
            raise PlayerError(
                f"{self.name} chose the illegal action {actions[row]}; the mask allows "
                f"{np.flatnonzero(masks[row]).tolist()} at {self._game(games, row)!r}"
            )
        return actions.astype(np.int64)

    def _game(self, games: np.ndarray, row: int) -> Game:
        return Game._from_state(self.rules, games[row])


def is_import_path(spec: str) -> bool:
    module, _, name = spec.partition(":")
    return all(part.isidentifier() for part in [*module.split("."), *name.split(".")])


def import_agent(spec: str) -> Any:
    """The object that `module:name` names; an instance if that is a class. The working folder is searched too."""
    module_name, _, name = spec.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    try:
        found = importlib.import_module(module_name)
    except Exception as error:
        raise ValueError(
            f"Cannot import {module_name!r} for the player {spec}: {error!r}. The module must be installed "
            "or in the working folder."
        ) from error
    imported_modules.add(module_name)
    for part in name.split("."):
        if not hasattr(found, part):
            public = [known for known in dir(found) if not known.startswith("_")]
            raise ValueError(f"{module_name} has no {name!r}. {nearest(part, public)}")
        found = getattr(found, part)
    try:
        return found() if isinstance(found, type) else found
    except Exception as error:
        raise ValueError(f"{spec}() raised {error!r}. Name an instance, or a class without arguments.") from error
