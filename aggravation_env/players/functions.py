"""Functions of observations as players: users' own, and those that loaders make of other libraries' models.

Make a player of a function or a model, by finding the observation that it takes.

Users' own objects and functions as players.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..formats.model import Call, LoadOptions, Model, WithoutMasks
from ..game import Game
from ..observations import DEFAULT_OBSERVATION, OBSERVATION_NAMES, observation_size
from ..rules import Rules
from ..states import States
from ..util.checks import USER_FAULTS, InputError, raised, shown
from ..util.imports import signature_of, takes
from ..util.threads import stop_if_unwanted
from .base import (
    LoadedPlayer,
    PlayerError,
    answer_of,
    attempt,
    checked_actions,
    checked_numbers,
    masked_scores,
    position_text,
    require_rows,
)
from .networks import Network
from .policies import best_or_sampled
from .values import ValuePlayer

_TRIED = 3  # positions; no number of actions, so that a transposed answer shows
_SCORES_ADVICE = "\nA model that does not mask must return its logits or Q-values, so that they can be masked for it."


class FunctionPlayer(LoadedPlayer):
    """Plays the actions that a function returns, or masks its scores and plays the best or samples."""

    observation: str
    _can_sample = True
    _gives_probabilities = False

    def __init__(self, name: str, rules: Rules, call: Call, observation: str, advice: str = "") -> None:
        super().__init__(name, rules)
        self._call, self.observation, self._advice = call, observation, advice
        self._advice_if_raising = (
            f'\nIt was given "{observation}" observations of {observation_size(rules, observation)} numbers. If it '
            f"expects others, give its rules and --observation.{advice}"
        )

    def _ask(self, states: States) -> Any:
        answer = self._call(states.observe(self.observation), states.action_masks().view(bool))
        # A tuple of single numbers is the actions themselves.
        if isinstance(answer, tuple) and answer and (np.ndim(answer[0]) or len(answer) != len(states)):
            return answer[0]
        return answer

    def _answer(self, states: States) -> np.ndarray:
        return self._shaped(answer_of(self.name, self._ask, states, self._advice_if_raising), states)

    def _shaped(self, answer: np.ndarray, states: States) -> np.ndarray:
        """Legal actions [n], or masked scores [n, actions]."""
        count, actions = len(states), self.rules.num_actions
        squeezed = count == 1 and answer.ndim < 2
        if answer.dtype.kind in "iu" and (answer.shape in ((count,), (count, 1)) or (squeezed and answer.size == 1)):
            return checked_actions(self.name, answer.reshape(count), states, _SCORES_ADVICE)
        if answer.dtype.kind in "biuf" and (answer.shape == (count, actions) or (squeezed and answer.size == actions)):
            return self._masked(answer.reshape(count, actions), states)
        is_object = answer.dtype == object and not answer.ndim
        returned = f"a {type(answer.item()).__name__}" if is_object else f"{answer.dtype} {answer.shape}"
        raise PlayerError(
            f"{self.name} must return {count} integer actions, or logits or Q-values of shape {(count, actions)}, but "
            f"returned {returned} at {position_text(states, 0)}\nOf several outputs, only the first is used."
        )

    def _masked(self, scores: np.ndarray, states: States) -> np.ndarray:
        if self._gives_probabilities:
            require_rows(self.name, ~(scores < 0) | (states.action_masks() == 0), states, "a negative probability")
            scores = np.log(np.maximum(scores, 1e-300, dtype=np.float64))
        return masked_scores(self.name, scores, states, self._advice)

    def _act(self, states: States) -> np.ndarray:
        answer = self._answer(states)
        return answer if answer.ndim == 1 else best_or_sampled(answer, states, self.sample)

    def _scores(self, states: States) -> np.ndarray:
        answer = answer_of(self.name, self._ask, states, self._advice_if_raising)
        scored = self._shaped(answer, states)
        return super()._scores(states) if scored.ndim == 1 else answer.reshape(scored.shape)

    def _logits(self, states: States) -> np.ndarray:
        sampler = copy.copy(self)
        sampler._sample_if_it_can()
        return sampler._answer(states) if sampler.sample else super()._logits(states)

    def _fault(self) -> BaseException | None:
        """Why it cannot play some trial positions, if it cannot."""
        states = _trial_positions(self.rules)[:_TRIED]
        with warnings.catch_warnings(action="ignore"):
            answer = attempt(self._ask, states)
        if isinstance(answer, BaseException):
            return answer
        try:
            self._shaped(answer, states)
        except PlayerError as error:
            return error
        return None

    def _sample_if_it_can(self) -> None:
        """The softmax of probabilities would be another, flatter policy, so they are told from logits here."""
        states, self.sample = _trial_positions(self.rules), True
        if not self._can_sample or self._answer(states).ndim == 1:
            self.sample = False
        elif _are_probabilities(answer_of(self.name, self._ask, states), states):
            self._gives_probabilities = True
            self.notes += ("Its outputs are sampled as probabilities, and not as logits.",)
        self.deterministic = not self.sample


def _are_probabilities(scores: np.ndarray, states: States) -> bool:
    """Each row adds up to 1. If it is masked already, its legal actions may add up to less."""
    legal = states.action_masks().view(bool)
    totals = np.maximum(scores, 0).sum(axis=1)
    is_whole = (scores >= 0).all() and np.allclose(totals, 1, rtol=0, atol=1e-2)
    is_masked = (scores[legal] >= 0).all() and (scores[~legal] <= 0).all() and 0 < totals.max() < 1.01
    return bool(is_whole or is_masked)


@functools.lru_cache(maxsize=8)
def _trial_positions(rules: Rules) -> States:
    """Decisions of one game, those with the most legal moves first."""
    game, seen = Game(rules, seed=0), list[Game]()
    while not game.winners and len(seen) < 40:
        if moves := game.legal_moves():
            seen.append(game.copy(0))
            game.play(moves[0])
        else:
            game.pass_roll()
    return States.of(sorted(seen, key=lambda game: -len(game.legal_moves())))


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
    from .loading import wrapper_for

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
