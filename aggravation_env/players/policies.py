"""Players that turn an observation into a logit for each action."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.checks import InputError, flag, shown
from ..common.move_scorer import scorer_inputs, scorer_width
from ..engine.dice import uniform_numbers
from ..observations import DEFAULT_OBSERVATION, observation_layout, observation_name, observation_size
from ..rules import Rules
from ..states import States
from .base import LoadedPlayer
from .networks import Network, require_widths
from .user_code import answer_of, checked_numbers


class PolicyPlayer(LoadedPlayer):
    """A player from a policy. It masks the logits, and plays the best action or samples one.

    In environments and matches it samples from each game's own seed, so results do not depend on the batch.

    Args:
        logits: A `Network`, or any function, from observations [n, size] to logits [n, actions]. Each call
            gets a new NumPy array, which it may keep or change.
        rules: The rules.
        observation: What it is shown: "holes", "board", "moves" or "values".
        name: What results call it.
        sample: Sample from the softmax of the legal logits.
        seed: Fixes the sampling when you call `act` or `choose` yourself.

    Raises:
        InputError: The observation is unknown, or a `Network` does not fit it and the rules.
    """

    observation: str

    def __init__(
        self,
        logits: Callable[[np.ndarray], Any],
        rules: Rules,
        *,
        observation: str = DEFAULT_OBSERVATION,
        name: str = "policy",
        sample: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(name, rules, seed)
        if not callable(logits):
            raise InputError(f"logits must be a function of observations, not {shown(logits)}.")
        self._function, self.observation = logits, observation_name(observation)
        self.sample = flag("sample", sample)
        self.deterministic, self.thread_safe = not sample, isinstance(logits, Network | MoveScorer)
        if isinstance(logits, Network):
            require_widths(logits, name, rules, observation_size(rules, observation), rules.num_actions)

    def _logits(self, states: States) -> Any:
        return self._function(states.observe(self.observation))

    def _act(self, states: States) -> np.ndarray:
        if isinstance(self._function, Network | MoveScorer):  # ours, so a fault in it is not the user's
            logits = self._logits(states)
        else:
            answer = answer_of(self.name, self._logits, states)
            logits = checked_numbers(self.name, answer, states, self.rules.num_actions, "action").astype(np.float32)
        logits = np.where(states.action_masks().view(bool), np.nan_to_num(logits, copy=False), -np.inf)
        if not self.sample:
            return logits.argmax(axis=1)
        bounds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64).cumsum(axis=1)
        return (bounds > uniform_numbers(states._games)[:, None] * bounds[:, -1:]).argmax(axis=1)


class MoveScorer:
    """The logits of a policy checkpoint: one small network scores each legal move of a "moves" observation."""

    def __init__(self, network: Network, name: str, rules: Rules) -> None:
        self._layout, self._actions = observation_layout(rules, "moves"), rules.num_actions
        self._network = require_widths(network, name, rules, scorer_width(self._layout), 1)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        rows, actions, inputs = scorer_inputs(observations, self._layout, np)
        logits = np.zeros((len(observations), self._actions), np.float32)
        logits[rows, actions] = self._network(inputs)[:, 0]
        return logits
