"""Players that give each action a logit, and play the best legal one or sample."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.dice import uniform_numbers
from ..engine.features.marble_sets import racing_tables
from ..engine.features.observations import MOVE_FEATURES, STANDINGS, write_move_inputs
from ..engine.positions import count_successors
from ..observations import DEFAULT_OBSERVATION, observation_name, observation_size
from ..rules import Rules
from ..states import States
from ..util.checks import InputError, flag, shown
from .base import LoadedPlayer, answer_of, checked_numbers, masked_scores
from .networks import Network, require_widths


def best_or_sampled(logits: np.ndarray, states: States, sample: bool) -> np.ndarray:
    """`logits` are minus infinity for illegal actions, and finite for some action in each row."""
    if not sample:
        return logits.argmax(axis=1)
    bounds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64).cumsum(axis=1)
    return (bounds > uniform_numbers(states._games)[:, None] * bounds[:, -1:]).argmax(axis=1)


def _finite(logits: np.ndarray) -> np.ndarray:
    """Finite weights can still overflow, as in a run that is about to diverge."""
    return logits if np.isfinite(logits).all() else np.nan_to_num(logits, copy=False)


class _Policy(LoadedPlayer):
    """Its `_logits` are minus infinity for illegal actions."""

    def _scores(self, states: States) -> np.ndarray:
        return self._logits(states)

    def _act(self, states: States) -> np.ndarray:
        return best_or_sampled(self._logits(states), states, self.sample)


class PolicyPlayer(_Policy):
    """A player from a policy. It masks the logits, and plays the best action or samples one.

    In environments and matches it samples from each game's own seed, so results do not depend on the batch.

    Args:
        logits: A `Network`, or any function, from observations [n, size] to logits [n, actions]. Each call
            gets a new NumPy array, which it may keep or change.
        rules: The rules.
        observation: What it is shown: "holes", "board", "moves", "values" or "marbles".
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
        self.deterministic, self.thread_safe = not sample, isinstance(logits, Network)
        if isinstance(logits, Network):
            require_widths(logits, name, rules, observation_size(rules, observation), rules.num_actions)

    def _ask(self, states: States) -> Any:
        return self._function(states.observe(self.observation))

    def _logits(self, states: States) -> np.ndarray:
        if isinstance(self._function, Network):  # ours, so a fault in it is not the user's
            return np.where(states.action_masks().view(bool), _finite(self._ask(states)), -np.inf)
        answer = answer_of(self.name, self._ask, states)
        logits = checked_numbers(self.name, answer, states, self.rules.num_actions, "action")
        return masked_scores(self.name, logits, states)


class MoveScorer(_Policy):
    """A policy from a `Network` that scores each legal move, as the default PPO network does. It runs in compiled code.

    Args:
        network: To one logit, from a move's row of "moves" followed by the "standings". Both are parts of the
            observation "moves": see `observation_layout`.
        rules: The rules.
        name: What results call it.
        sample: Sample from the softmax of the logits.
        seed: Fixes the sampling when you call `act` or `choose` yourself.

    Raises:
        InputError: The network's inputs or outputs do not fit the rules.
    """

    observation = "moves"

    def __init__(
        self,
        network: Network,
        rules: Rules,
        *,
        name: str = "move scorer",
        sample: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(name, rules, seed)
        inputs = MOVE_FEATURES + STANDINGS * rules.players
        self._network = require_widths(network, name, rules, inputs, 1)
        self.sample, self.deterministic = flag("sample", sample), not sample

    def _logits(self, states: States) -> np.ndarray:
        count = count_successors(states._games)
        places, inputs = np.empty(count, np.int64), np.zeros((count, self._network.widths[0]), np.float32)
        write_move_inputs(racing_tables(self.rules), states._games, places, inputs)
        logits = np.full((len(states), self.rules.num_actions), -np.inf, np.float32)
        logits.put(places, _finite(self._network(inputs)))
        return logits
