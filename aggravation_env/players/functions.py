"""Functions of observations as players: users' own, and those that loaders make of other libraries' models."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import numpy as np

from ..common.checks import InputError, raised
from ..common.models import Call, LoadOptions, Model, WithoutMasks
from ..game import Game
from ..observations import DEFAULT_OBSERVATION, OBSERVATION_NAMES, observation_size
from ..rules import Rules
from ..states import States
from .base import LoadedPlayer, PlayerError
from .networks import Network
from .policies import best_or_sampled
from .user_code import MASK_ADVICE, answer_of, attempt, checked_actions, masked_scores, position_text

_TRIED = 3  # positions; no number of actions, so that a transposed answer shows
_SCORES_ADVICE = "\nA model that does not mask must return its logits or Q-values, so that they can be masked for it."
_STATES_ADVICE = (
    "\nA function is called with NumPy observations, and masks if it takes two arguments. If it takes tensors, pass "
    "the torch module itself. If it takes States, make it the act(states) or values(states) method of an object, or "
    "pass ValuePlayer(function, rules)."
)


class FunctionPlayer(LoadedPlayer):
    """Plays the actions that a function returns, or masks its scores and plays the best or samples."""

    observation: str

    def __init__(self, name: str, rules: Rules, call: Call, observation: str, advice: str = "") -> None:
        super().__init__(name, rules)
        self._call, self.observation, self._advice = call, observation, advice

    def _ask(self, states: States) -> Any:
        answer = self._call(states.observe(self.observation), states.action_masks())
        # A tuple of single numbers is the actions themselves.
        if isinstance(answer, tuple) and answer and (np.ndim(answer[0]) or len(answer) != len(states)):
            return answer[0]
        return answer

    def _answer(self, states: States) -> np.ndarray:
        size = observation_size(self.rules, self.observation)
        advice = (
            f'\nIt was given "{self.observation}" observations of {size} numbers. If it expects others, give its rules '
            f"and --observation.{self._advice}"
        )
        return self._shaped(answer_of(self.name, self._ask, states, advice), states)

    def _shaped(self, answer: np.ndarray, states: States) -> np.ndarray:
        """Legal actions [n], or masked scores [n, actions]."""
        count, actions = len(states), self.rules.num_actions
        squeezed = count == 1 and answer.ndim < 2
        if answer.dtype.kind in "iu" and (answer.shape in ((count,), (count, 1)) or (squeezed and answer.size == 1)):
            advice = self._advice if self._advice == MASK_ADVICE else ""
            return checked_actions(self.name, answer.reshape(count), states, _SCORES_ADVICE + advice)
        if answer.dtype.kind in "biuf" and (answer.shape == (count, actions) or (squeezed and answer.size == actions)):
            return masked_scores(self.name, self._logits(answer.reshape(count, actions)), states, self._advice)
        raise PlayerError(
            f"{self.name} must return {count} integer actions, or logits or Q-values of shape {(count, actions)}, but "
            f"returned {answer.dtype} {answer.shape} at {position_text(states, 0)}"
        )

    def _logits(self, scores: np.ndarray) -> np.ndarray:
        """The softmax of probabilities would be another, flatter policy."""
        if not self.sample:
            return scores
        are_chances = (scores >= 0).all(axis=1) & (np.abs(scores.sum(axis=1) - 1) < 1e-3)
        return np.where(are_chances[:, None], np.log(np.maximum(scores, 1e-38, dtype=np.float64)), scores)

    def _act(self, states: States) -> np.ndarray:
        answer = self._answer(states)
        return answer if answer.ndim == 1 else best_or_sampled(answer, states, self.sample)

    def _fault(self) -> BaseException | None:
        """Why it cannot play some trial positions, if it cannot."""
        states = _trial_positions(self.rules)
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
        self.sample = self._answer(_trial_positions(self.rules)).ndim == 2
        self.deterministic = not self.sample


def function_player(function: Any, takes_masks: bool, name: str, rules: Rules, options: LoadOptions) -> LoadedPlayer:
    """It is shown "moves", unless it takes no masks and can take only one other observation."""
    call, advice = (function, MASK_ADVICE) if takes_masks else (WithoutMasks(function), _STATES_ADVICE)
    player = FunctionPlayer(name, rules, call, options.observation or DEFAULT_OBSERVATION, advice)
    if not takes_masks and not options.observation:
        player = _fitting(_with_each_observation(name, rules, call, advice), DEFAULT_OBSERVATION, []) or player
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
        raise InputError(f"{name} takes observations of shape {(model.input_size,)}{actions}, but {misfit}")
    faults: list[BaseException] = []
    for call in model.calls:
        tried = [player for player in _with_each_observation(name, rules, call) if player.observation in possible]
        if player := _fitting(tried, options.observation or model.default_observation, faults):
            break
    else:
        raise _most_telling(name, faults, misfit)
    player.thread_safe, player.notes = model.thread_safe, model.notes
    if options.sample and model.can_sample:
        player._sample_if_it_can()
    return player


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


@functools.lru_cache(maxsize=8)
def _trial_positions(rules: Rules) -> States:
    """Those with the most legal moves in one game."""
    game, seen = Game(rules, seed=0), list[Game]()
    while not game.winners and len(seen) < 40:
        if moves := game.legal_moves():
            seen.append(game.copy(0))
            game.play(moves[0])
        else:
            game.pass_roll()
    return States.of(sorted(seen, key=lambda game: -len(game.legal_moves()))[:_TRIED])
