"""Make a player of a function or a model, by finding the observation that it takes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from ..common.checks import InputError, raised
from ..common.models import Call, LoadOptions, Model, WithoutMasks
from ..observations import DEFAULT_OBSERVATION, OBSERVATION_NAMES, observation_size
from ..rules import Rules
from .base import LoadedPlayer, PlayerError
from .functions import FunctionPlayer
from .networks import Network

_STATES_ADVICE = (
    "\nA function is called with NumPy observations, and masks if it takes two arguments. If it takes tensors, pass "
    "the torch module itself. If it takes States, make it the act(states) or values(states) method of an object, or "
    "pass ValuePlayer(function, rules)."
)


def function_player(function: Any, takes_masks: bool, name: str, rules: Rules, options: LoadOptions) -> LoadedPlayer:
    """It is shown the default observation, unless it takes no masks and can take only one other."""
    default = options.default_observation or DEFAULT_OBSERVATION
    call, advice = (function, "") if takes_masks else (WithoutMasks(function), _STATES_ADVICE)
    player = FunctionPlayer(name, rules, call, options.observation or default, advice)
    if not takes_masks and not options.observation:
        player = _fitting(_with_each_observation(name, rules, call, advice), default, []) or player
    player.thread_safe = isinstance(function, Network)
    if options.sample:
        player._sample_if_it_can()
    return player


def model_player(model: Model, name: str, rules: Rules, options: LoadOptions) -> LoadedPlayer:
    """It is shown the observation that it states or that alone fits it, or else the one that was asked for."""
    sizes = {observation: observation_size(rules, observation) for observation in OBSERVATION_NAMES}
    possible = [
        observation
        for observation, size in sizes.items()
        if model.input_size in (None, size) and model.observation in (None, observation)
    ]
    offered = ", ".join(f"{observation} {(size,)}" for observation, size in sizes.items())
    misfit = (
        f"{rules!r} has {rules.num_actions} actions and the observations {offered}. Give the rules of its training."
    )
    if not possible or model.actions not in (None, rules.num_actions):
        actions = "" if model.actions is None else f" and has {model.actions} actions"
        fitting = " or ".join(map(repr, itertools.islice(_rules_that_fit(model), 3)))
        hint = f" Its sizes fit {fitting}." if fitting else ""
        raise InputError(f"{name} takes observations of shape {(model.input_size,)}{actions}, but {misfit}{hint}")
    faults: list[BaseException] = []
    preferred = options.observation or options.default_observation or model.default_observation
    for call in model.calls:
        tried = [player for player in _with_each_observation(name, rules, call) if player.observation in possible]
        if player := _fitting(tried, preferred, faults):
            break
    else:
        raise _most_telling(name, faults, misfit)
    player.thread_safe, player.notes, player._can_sample = model.thread_safe, model.notes, model.can_sample
    player.training_steps, player.training_run = model.training_steps, model.training_run
    if options.sample:
        player._sample_if_it_can()
    return player


def _rules_that_fit(model: Model) -> Iterator[Rules]:
    for marbles, arms, players in itertools.product((4, 3, 2, 1), (4, 6), range(2, 7)):
        with contextlib.suppress(InputError):  # no such table
            rules = Rules(players, arms, marbles)
            sizes = [observation_size(rules, observation) for observation in OBSERVATION_NAMES]
            if model.input_size in sizes and model.actions in (None, rules.num_actions):
                yield rules


def _with_each_observation(name: str, rules: Rules, call: Call, advice: str = "") -> list[FunctionPlayer]:
    return [FunctionPlayer(name, rules, call, observation, advice) for observation in OBSERVATION_NAMES]


def _fitting(
    players: list[FunctionPlayer], preferred: str | None, faults: list[BaseException]
) -> FunctionPlayer | None:
    """The preferred one if it can play, or else the only one that can. Adds to `faults` why others cannot."""
    fitting = []
    for player in sorted(players, key=lambda player: player.observation != preferred):
        if fault := player._fault():
            faults.append(fault)
        elif player.observation == preferred:
            return player
        else:
            fitting.append(player)
    if len(fitting) > 1:
        raise InputError(
            f"{fitting[0].name} takes {' and '.join(player.observation for player in fitting)} observations alike, so "
            "its size does not tell which it was trained on. Name that one with observation= or --observation."
        )
    return fitting[0] if fitting else None


def _most_telling(name: str, faults: list[BaseException], misfit: str) -> Exception:
    """An answer that cannot be used says more than a call that failed, which may only have had the wrong size."""
    for fault in faults:
        if isinstance(fault, PlayerError):
            return fault
    said = "; ".join(dict.fromkeys(raised(fault)[:300] for fault in faults[-len(OBSERVATION_NAMES) :]))
    error = InputError(f"{name} can take no observation of these rules: it {said}. {misfit}")
    error.__cause__ = faults[-1]
    return error
