"""Users' own objects and functions as players."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.checks import USER_FAULTS, InputError, raised, shown
from ..common.models import LoadOptions
from ..common.signatures import signature_of, takes
from ..common.threads import stop_if_unwanted
from ..game import Game
from ..rules import Rules
from ..states import States
from .base import LoadedPlayer, PlayerError
from .fitting import function_player, model_player
from .loaders import wrapper_for
from .user_code import answer_of, checked_actions, checked_numbers, require_rows
from .values import ValuePlayer


class _Wrapper(LoadedPlayer):
    """It moves by `function`. `action_values` is the object's method of that name, if it has one."""

    _action_values: Callable[[States], Any] | None = None

    def __init__(self, name: str, rules: Rules, function: Callable[..., Any]) -> None:
        super().__init__(name, rules)
        self._function = function

    def _scores(self, states: States) -> np.ndarray:
        if self._action_values is None:
            return super()._scores(states)
        answer, legal = answer_of(self.name, self._action_values, states), states.action_masks().view(bool)
        values = checked_numbers(self.name, answer, states, self.rules.num_actions, "action")
        require_rows(self.name, np.isfinite(values) | ~legal, states, "a value that is not finite for a legal action")
        return np.where(legal, values, -np.inf)


class _Choose(_Wrapper):
    def _act(self, states: States) -> np.ndarray:
        return np.array([self._ask(record) for record in states._games], np.int64)

    def _ask(self, record: np.ndarray) -> int:
        stop_if_unwanted()
        game = Game._from_record(self.rules, record)
        try:
            move = self._function(Game._from_record(self.rules, record))  # its own, to play on if it likes
        except MemoryError:
            raise
        except USER_FAULTS as error:
            raise PlayerError(f"{self.name} {raised(error)} at {game!r}") from error
        action = game._action_of(move)
        if action is None:
            raise PlayerError(f"{self.name} chose {shown(move)}, which is not a legal Move, at {game!r}")
        return action


class _Act(_Wrapper):
    def _act(self, states: States) -> np.ndarray:
        return checked_actions(self.name, answer_of(self.name, self._function, states), states)


class _ActionValues(_Wrapper):
    def _act(self, states: States) -> np.ndarray:
        # Ties go to the highest action, as they do for a value player.
        return self.rules.num_actions - 1 - self._scores(states)[:, ::-1].argmax(axis=1)


def wrap(agent: Any, name: str | None, rules: Rules, options: LoadOptions) -> LoadedPlayer:
    """The player that a user's object or function stands for."""
    if isinstance(agent, type):
        raise InputError(f"{agent.__name__} is a class. Pass an instance: {agent.__name__}().")
    choose = agent.choose if callable(getattr(agent, "choose", None)) else None
    library = wrapper_for(agent)
    is_player_anyway = bool(choose or library) or takes(agent, 2)
    act, action_values, values = (
        _method_of_states(agent, method, is_player_anyway) for method in ("act", "action_values", "values")
    )
    has_method = choose or act or action_values or values
    if not has_method and not library and not callable(agent):
        raise InputError(
            f"{name or shown(agent)} is neither a Player nor a model or a function of observations. A player has "
            "one of the methods choose(game), act(states), values(states) and action_values(states)."
        )
    name = name or str(getattr(agent, "name" if has_method else "__name__", type(agent).__name__))
    thread_safe, mover = getattr(agent, "thread_safe", False) is True, None
    if method := act or choose or action_values:
        mover = (_Act if act else _Choose if choose else _ActionValues)(name, rules, method)
        mover.thread_safe, mover._action_values = thread_safe, action_values
    if values:
        player = ValuePlayer(values, rules, name=name, thread_safe=thread_safe)
        player._mover = mover
        return player
    if mover:
        return mover
    if library:
        found = model_player(library(agent, name, options), name, rules, options)
    else:
        found = function_player(agent, _takes_masks(agent), name, rules, options)
    found.thread_safe |= thread_safe
    return found


def _takes_masks(function: Any) -> bool:
    """A second argument with a value of its own, as in `temperature=1.0`, is left alone."""
    signature = signature_of(function)
    second = list(signature.parameters.values())[1:2] if signature else []
    has_value = any(
        one.default is not one.empty and one.default is not None and "mask" not in one.name for one in second
    )
    return takes(function, 2) and not has_value


def _method_of_states(agent: Any, name: str, is_player_anyway: bool) -> Callable[[States], Any] | None:
    """An object that can play without this method may use the name for its own ends, as in `act(observation)`."""
    method = getattr(agent, name, None)
    if not takes(method, 1):
        return None
    signature = signature_of(method)
    first = next(iter(signature.parameters.values())) if signature else None
    about_states = first is not None and (first.name == "states" or first.annotation in (States, "States"))
    return method if about_states or (signature and not is_player_anyway) else None
