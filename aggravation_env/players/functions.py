"""Functions of observations as players: users' own, and those that loaders make of other libraries' models."""

from __future__ import annotations

import copy
import functools
import warnings
from typing import Any

import numpy as np

from ..common.models import Call
from ..game import Game
from ..observations import observation_size
from ..rules import Rules
from ..states import States
from .base import LoadedPlayer, PlayerError
from .policies import best_or_sampled
from .user_code import answer_of, attempt, checked_actions, masked_scores, position_text, require_rows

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
