"""A user's object, function or model as a player.

How it is called, and what it is shown, comes from the options of `load_player`, from its signature, from what its
loader has read, or from a default that the manual states.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..formats.model import FORWARD, METHODS, LoadOptions, Model, WithoutMasks
from ..game import Game
from ..observations import DEFAULT_OBSERVATION, OBSERVATION_NAMES, Observation, observation_size
from ..rules import Rules
from ..states import States
from ..util.checks import USER_FAULTS, InputError, raised, shown
from ..util.imports import parameters_of, takes_masks
from ..util.threads import stop_if_unwanted
from .base import (
    LoadedPlayer,
    PlayerError,
    answer_of,
    as_array,
    best_or_sampled,
    checked_actions,
    checked_numbers,
    masked_scores,
    position_text,
    require_rows,
)
from .networks import Network
from .values import ValuePlayer

_TRIED = 3  # positions in a model's trial. No rules have three actions, so a transposed answer shows.
_SCORES_ADVICE = "\nA model that does not mask must return its logits or Q-values, so that they can be masked for it."
_FUNCTION_ADVICE = (
    "\nA function is called with NumPy observations, and masks if it takes two arguments. If it takes tensors, pass "
    "the torch module itself. If it takes States, make it the act(states) or values(states) method of an object, or "
    "pass ValuePlayer(function, rules). If it takes prompts, pass text.TextPlayer(function)."
)


def methods_of(agent: Any) -> list[str]:
    """Those of the players' methods that an object has. A dict's `values()`, or a layer called `act`, is none."""

    def is_method(found: Any) -> bool:
        if not callable(found) or inspect.isbuiltin(found) or hasattr(found, FORWARD):
            return False
        try:
            inspect.Signature(parameters_of(found)).bind("one argument")
        except TypeError:
            return False
        return True

    return [name for name in METHODS if is_method(getattr(agent, name, None))]


@dataclasses.dataclass(frozen=True)
class _InBatches:
    """A user's function of `States`. With a `size`, it is only ever called with that many."""

    function: Callable[[States], Any]
    size: int | None

    def __call__(self, states: States) -> Any:
        if not self.size:
            return self.function(states)
        answers = []
        for start in range(0, len(states), self.size):
            rows = np.arange(start, min(start + self.size, len(states)))
            answer = as_array(self.function(states[np.resize(rows, self.size)]))
            if (self.size == 1 and answer.ndim < 2 and answer.size != 1) or not answer.ndim:
                answer = answer[None]  # a single row may come squeezed
            if len(answer) != self.size:
                raise ValueError(f"an answer of shape {answer.shape} has no row for each of {self.size} positions")
            answers.append(answer[: len(rows)].copy())  # the function may use its array again
        return np.concatenate(answers)


def object_player(agent: Any, methods: list[str], name: str, rules: Rules, options: LoadOptions) -> LoadedPlayer:
    """It moves by the first of `methods`. With `values` among them it is a value player."""
    ways = [*methods, *[FORWARD] * callable(agent)]
    advice = f"\nTo play it by another of {', '.join(ways)}, name that with method= or --method." * (len(ways) > 1)
    if methods != ["choose"]:
        options.applied.add("batch_size")
    size = options.batch_size
    mover = None if methods == ["values"] else _ObjectPlayer(name, rules, agent, methods, advice, size)
    if mover and "values" not in methods:
        return mover
    player = ValuePlayer(_InBatches(agent.values, size), rules, name=name)
    player._mover, player._advice = mover, advice
    return player


class _ObjectPlayer(LoadedPlayer):
    """An object with `act`, `choose` or `action_values`."""

    thread_safe = False

    def __init__(self, name: str, rules: Rules, agent: Any, methods: list[str], advice: str, size: int | None) -> None:
        super().__init__(name, rules)
        self._agent, self._methods, self._advice, self._size = agent, methods, advice, size

    def _act(self, states: States) -> np.ndarray:
        if "act" in self._methods:
            actions = answer_of(self.name, _InBatches(self._agent.act, self._size), states, self._advice)
            return checked_actions(self.name, actions, states, self._advice)
        if "choose" in self._methods:
            return np.array([self._choose(record) for record in states._games], np.int64)
        # Ties go to the highest action, as they do for a value player.
        return self.rules.num_actions - 1 - self._scores(states)[:, ::-1].argmax(axis=1)

    def _choose(self, record: np.ndarray) -> int:
        stop_if_unwanted()
        game, copy_to_play_on = Game._from_record(self.rules, record), Game._from_record(self.rules, record)
        try:  # `blamed` would slow each move
            move = self._agent.choose(copy_to_play_on)
        except MemoryError:
            raise
        except USER_FAULTS as error:
            raise PlayerError(f"{self.name} {raised(error)} at {game!r}{self._advice}") from error
        action = game._action_of(move)
        if action is None:
            raise PlayerError(f"{self.name} chose {shown(move)}, which is not a legal Move, at {game!r}")
        return action

    def _scores(self, states: States) -> np.ndarray:
        if "action_values" not in self._methods:
            return super()._scores(states)
        answer = answer_of(self.name, _InBatches(self._agent.action_values, self._size), states, self._advice)
        values = checked_numbers(self.name, answer, states, self.rules.num_actions, "action")
        legal = states.action_masks().view(bool)
        require_rows(self.name, np.isfinite(values) | ~legal, states, "a value that is not finite for a legal action")
        return np.where(legal, values, -np.inf)


def function_player(function: Any, name: str, rules: Rules, options: LoadOptions) -> LoadedPlayer:
    """A function of NumPy observations, and of masks if it takes them."""
    if isinstance(function, Network):
        model = Model(WithoutMasks(function), input_size=function.widths[0], thread_safe=True)
    else:
        call = function if takes_masks(parameters_of(function)) else WithoutMasks(function)
        model = Model(call, default_observation=DEFAULT_OBSERVATION, advice=_FUNCTION_ADVICE)
    player = _ModelPlayer(name, rules, model, options)
    return player._sampling() if options.sample else player


def model_player(model: Model, name: str, rules: Rules, options: LoadOptions) -> LoadedPlayer:
    """Another library's model. It is tried on a few positions, so that one that cannot play is refused at once."""
    player = _ModelPlayer(name, rules, model, options)
    try:
        player._answer(_trial_positions(rules)[:_TRIED])
    except PlayerError as error:
        raise InputError(str(error)) from error.__cause__
    if model.first_layer and not (model.input_size or options.observations):
        _require_no_other_fit(player, model, options)
    return player._sampling() if options.sample else player


def _require_no_other_fit(player: _ModelPlayer, model: Model, options: LoadOptions) -> None:
    """A first layer may read only a part of the input, as "board" is the first part of "moves"."""
    usual = options.default_observation or DEFAULT_OBSERVATION
    if player.observation == usual:
        return
    other = _ModelPlayer(player.name, player.rules, dataclasses.replace(model, observation=usual), options)
    with contextlib.suppress(PlayerError):
        other._answer(_trial_positions(player.rules)[:_TRIED])
        raise InputError(
            f"Name the observation that {player.name} was trained on, with observation= or --observation. Its first "
            f'layer fits "{player.observation}", but it also runs on "{usual}".'
        )


def _observation_for(model: Model, name: str, rules: Rules, options: LoadOptions) -> str | Observation:
    if model.observation:
        return model.observation
    told = options.observation_for(name)
    by_size = {observation_size(rules, one): one for one in [*OBSERVATION_NAMES, *filter(None, [told])]}
    offered = ", ".join(f"{observation} {(size,)}" for size, observation in by_size.items())
    offered = f"{rules!r} has {rules.num_actions} actions and the observations {offered}"
    if model.input_size:
        if model.input_size in by_size and model.actions in (None, rules.num_actions):
            return by_size[model.input_size]
        actions = f" and has {model.actions} actions" if model.actions else ""
        raise InputError(
            f"{name} takes observations of shape {(model.input_size,)}{actions}, but {offered}."
            + (_rules_that_fit(model.input_size, model.actions) or " No rules give those sizes: wrap it in a function.")
            + " If it was trained on an Observation of your own, give that with observation= or --observation."
        )
    found = told or by_size.get(model.first_layer or 0)
    if found := found or options.default_observation or model.default_observation:
        return found
    read = f"Its first layer takes {model.first_layer} numbers" if model.first_layer else "It records no input size"
    raise InputError(
        f"Name the observation that {name} was trained on, with observation= or --observation. {read}, and {offered}."
        + _rules_that_fit(model.first_layer, None)
    )


def _rules_that_fit(size: int | None, actions: int | None) -> str:
    """The end of a refusal: up to three tables with an observation of that size. Empty if there is none."""
    fitting = []
    for marbles, arms, players in itertools.product((4, 3, 2, 1), (4, 6), range(2, 7)):
        with contextlib.suppress(InputError):  # no such table
            rules = Rules(players, arms, marbles)
            sizes = [observation_size(rules, observation) for observation in OBSERVATION_NAMES]
            if size in sizes and actions in (None, rules.num_actions):
                fitting.append(repr(rules))
    return f" Its sizes fit {' or '.join(fitting[:3])}. Give the rules of its training." if fitting else ""


class _ModelPlayer(LoadedPlayer):
    """It plays the actions that a model returns, or masks the model's scores and plays the best or samples."""

    observation: str | Observation
    _gives_probabilities = False

    def __init__(self, name: str, rules: Rules, model: Model, options: LoadOptions) -> None:
        super().__init__(name, rules)
        observation = _observation_for(model, name, rules, options)
        self._model, self.observation, self._size = model, observation, options.batch_size
        options.applied.add("batch_size")
        self.thread_safe, self.notes = model.thread_safe and isinstance(observation, str), model.notes
        self.training_steps, self.training_run = model.training_steps, model.training_run
        self._advice = (
            f'\nIt was given "{observation}" observations of {observation_size(rules, observation)} numbers, under '
            f"{rules!r}. If it expects others, give its rules, and observation= or --observation.{model.advice}"
        )

    def _call(self, states: States) -> Any:
        answer = self._model.call(states.observe(self.observation), states.action_masks().view(bool))
        # A tuple of one number for each position is the actions themselves.
        if isinstance(answer, tuple) and answer and (np.ndim(answer[0]) or len(answer) != len(states)):
            return answer[0]
        return answer

    def _answer(self, states: States) -> np.ndarray:
        """Legal actions [n], or the model's scores [n, actions]."""
        answer = answer_of(self.name, _InBatches(self._call, self._size), states, self._advice)
        count, actions = len(states), self.rules.num_actions
        squeezed = count == 1 and answer.ndim < 2
        if answer.dtype.kind in "iu" and (answer.shape in ((count,), (count, 1)) or (squeezed and answer.size == 1)):
            return checked_actions(self.name, answer.reshape(count), states, _SCORES_ADVICE + self._model.advice)
        if answer.dtype.kind in "biuf" and (answer.shape == (count, actions) or (squeezed and answer.size == actions)):
            return answer.reshape(count, actions)
        is_object = answer.dtype == object and not answer.ndim
        returned = f"a {type(answer.item()).__name__}" if is_object else f"{answer.dtype} {answer.shape}"
        raise PlayerError(
            f"{self.name} must return {count} integer actions, or logits or Q-values of shape {(count, actions)}, but "
            f"returned {returned} at {position_text(states, 0)}\nOf a tuple, only the first is used.{self._advice}"
        )

    def _masked_logits(self, scores: np.ndarray, states: States) -> np.ndarray:
        if self._gives_probabilities:
            require_rows(self.name, ~(scores < 0) | (states.action_masks() == 0), states, "a negative probability")
            scores = np.log(np.maximum(scores, 1e-300, dtype=np.float64))
        return masked_scores(self.name, scores, states)

    def _act(self, states: States) -> np.ndarray:
        answer = self._answer(states)
        return answer if answer.ndim == 1 else best_or_sampled(self._masked_logits(answer, states), states, self.sample)

    def _scores(self, states: States) -> np.ndarray:
        answer = self._answer(states)
        return super()._scores(states) if answer.ndim == 1 else masked_scores(self.name, answer, states)

    def _logits(self, states: States) -> np.ndarray:
        sampler = self._sampling()
        return sampler._masked_logits(self._answer(states), states) if sampler.sample else super()._logits(states)

    def _sampling(self) -> _ModelPlayer:
        """A copy that samples. If the model returns actions or Q-values, the player itself, which does not."""
        states = _trial_positions(self.rules)
        if self.sample or not self._model.can_sample or (scores := self._answer(states)).ndim == 1:
            return self
        sampler = copy.copy(self)
        sampler.sample, sampler.deterministic = True, False
        if _are_probabilities(scores, states):  # their softmax would be another, flatter policy
            sampler._gives_probabilities = True
            sampler.notes += ("Its outputs are sampled as probabilities, and not as logits.",)
        return sampler


def _are_probabilities(scores: np.ndarray, states: States) -> bool:
    """Whether each row adds up to 1. If the rows are masked already, their legal actions may add up to less."""
    legal = states.action_masks().view(bool)
    totals = np.maximum(scores, 0).sum(axis=1)
    is_whole = (scores >= 0).all() and np.allclose(totals, 1, rtol=0, atol=1e-2)
    is_masked = (scores[legal] >= 0).all() and (scores[~legal] <= 0).all() and 0 < totals.max() < 1.01
    return bool(is_whole or is_masked)


@functools.lru_cache(maxsize=8)
def _trial_positions(rules: Rules) -> States:
    """The first decisions of one game, those with the most legal moves first."""
    game, seen = Game(rules, seed=0), list[Game]()
    while not game.winners and len(seen) < 40:
        if moves := game.legal_moves():
            seen.append(game.copy(0))
            game.play(moves[0])
        else:
            game.pass_roll()
    return States.of(sorted(seen, key=lambda game: -len(game.legal_moves())))
