"""Users' own objects and functions as players."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.checks import InputError, shown
from ..game import Game
from ..observations import DEFAULT_OBSERVATION, observation_size
from ..rules import Rules
from ..states import States
from .base import LoadedPlayer, PlayerError
from .user_code import answer_of, checked_actions, checked_numbers, require_rows
from .values import ValuePlayer


class _Wrapper(LoadedPlayer):
    def __init__(self, name: str, rules: Rules, function: Callable[..., Any]) -> None:
        super().__init__(name, rules)
        self._function = function


class _Choose(_Wrapper):
    def _act(self, states: States) -> np.ndarray:
        return np.array([self._ask(record) for record in states._games], np.int64)

    def _ask(self, record: np.ndarray) -> int:
        game = Game._from_record(self.rules, record)
        try:
            move = self._function(Game._from_record(self.rules, record))  # its own, to play on if it likes
        except MemoryError:
            raise
        except Exception as error:
            raise PlayerError(f"{self.name} raised {error!r} at {game!r}") from error
        action = game._action_of(move)
        if action is None:
            raise PlayerError(f"{self.name} chose {shown(move)}, which is not a legal Move, at {game!r}")
        return action


class _Act(_Wrapper):
    def _act(self, states: States) -> np.ndarray:
        return checked_actions(self.name, answer_of(self.name, self._function, states), states)


class _ActionValues(_Wrapper):
    def _act(self, states: States) -> np.ndarray:
        answer, legal = answer_of(self.name, self._function, states), states.action_masks().view(bool)
        values = checked_numbers(self.name, answer, states, self.rules.num_actions, "action")
        require_rows(self.name, np.isfinite(values) | ~legal, states, "a value that is not finite for a legal action")
        # Ties go to the highest action, as they do for a value player.
        return self.rules.num_actions - 1 - np.where(legal, values, -np.inf)[:, ::-1].argmax(axis=1)


class _Function(_Wrapper):
    observation: str

    def _act(self, states: States) -> np.ndarray:
        return checked_actions(self.name, answer_of(self.name, self._call, states, self._advice), states)

    @functools.cached_property
    def _advice(self) -> str:
        if not _takes(self._function, 2):
            return (
                "\nA function is called with observations and masks. If it takes States, make it the act(states) or "
                "values(states) method of an object, or pass ValuePlayer(function, rules)."
            )
        return (
            f'\nIt was given "{self.observation}" observations of {observation_size(self.rules, self.observation)} '
            "numbers. If it expects others, give its rules and --observation."
        )

    def _call(self, states: States) -> Any:
        return self._function(states.observe(self.observation), states.action_masks())


def wrap(agent: Any, name: str | None, rules: Rules, observation: str | None) -> LoadedPlayer:
    """The player that a user's object or function stands for."""
    if isinstance(agent, type):
        raise InputError(f"{agent.__name__} is a class. Pass an instance: {agent.__name__}().")
    choose = agent.choose if callable(getattr(agent, "choose", None)) else None
    is_function = not choose and _takes(getattr(agent, "forward", agent), 2)
    act, action_values, values = (
        _method_of_states(agent, method, bool(choose) or is_function) for method in ("act", "action_values", "values")
    )
    has_method = choose or act or action_values or values
    if not has_method and not callable(agent):
        raise InputError(
            f"{name or shown(agent)} is neither a Player nor a function of observations and masks. A player has "
            "one of the methods choose(game), act(states), values(states) and action_values(states). For a "
            "Stable-Baselines3 model, save it and pass the path of its .zip."
        )
    name = name or str(getattr(agent, "name" if has_method else "__name__", type(agent).__name__))
    thread_safe, mover = getattr(agent, "thread_safe", False) is True, None
    for kind, method in (
        (_Act, act),
        (_Choose, choose),
        (_ActionValues, action_values),
        (_Function, not values and agent),
    ):
        if callable(method):
            mover = kind(name, rules, method)
            mover.thread_safe = thread_safe
            mover.observation = (observation or DEFAULT_OBSERVATION) if kind is _Function else None
            break
    if not values:
        assert mover is not None
        return mover
    player = ValuePlayer(values, rules, name=name, thread_safe=thread_safe)
    player._mover = mover
    return player


def _method_of_states(agent: Any, name: str, is_player_anyway: bool) -> Callable[[States], Any] | None:
    """An object that can play without this method may use the name for its own ends, as in `act(observation)`."""
    method = getattr(agent, name, None)
    if not _takes(method, 1):
        return None
    signature = _signature(method)
    first = next(iter(signature.parameters.values())) if signature else None
    about_states = first is not None and (first.name == "states" or first.annotation in (States, "States"))
    return method if about_states or (signature and not is_player_anyway) else None


def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def _takes(function: Any, count: int) -> bool:
    """Whether `function` can be called with `count` arguments, as far as can be told."""
    try:
        if signature := _signature(function):
            signature.bind(*range(count))
    except TypeError:
        return False
    return callable(function)
