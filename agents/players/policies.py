"""Players that turn observations into a score for each action."""

from __future__ import annotations

import numpy as np

from aggravation_env.engine.observations import BOARD, MOVE_FEATURES, MOVES, PLAYER_FEATURES, observation_size
from aggravation_env.engine.views import masks_of, observations_of
from aggravation_env.networks.layers import Network
from aggravation_env.players.base import BatchPlayer
from aggravation_env.rules import Rules


def moves_layout(rules: Rules) -> tuple[slice, slice]:
    """Where a "moves" observation has the players' standings, and the features of the actions."""
    board = observation_size(rules, BOARD)
    standings = slice(board, board + rules.players * PLAYER_FEATURES)
    return standings, slice(standings.stop, observation_size(rules, MOVES))


def scorer_inputs(rules: Rules) -> int:
    return MOVE_FEATURES + rules.players * PLAYER_FEATURES


class PolicyPlayer(BatchPlayer):
    """A network from an observation to the logits of all actions. It plays the best, or samples."""

    def __init__(self, name: str, rules: Rules, network: Network, kind: int, sample: bool, seed: int | None) -> None:
        super().__init__(name, rules, seed)
        self._network, self._kind = network, kind
        self._deterministic = not sample

    def _logits(self, observations: np.ndarray, legal: np.ndarray) -> np.ndarray:
        return self._network(observations)

    def _act(self, games: np.ndarray) -> np.ndarray:
        legal = masks_of(self.rules, games).view(bool)
        logits = np.nan_to_num(self._logits(observations_of(self.rules, games, self._kind), legal), copy=False)
        logits = np.where(legal, logits, -np.inf)
        if self._deterministic:
            return logits.argmax(axis=1)
        bounds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64).cumsum(axis=1)
        uniform = (games["key"] >> np.uint64(12)) / 2.0**52
        return (bounds > uniform[:, None] * bounds[:, -1:]).argmax(axis=1)


class MoveScorer(PolicyPlayer):
    """Our PPO policy: one small network scores each legal move from its features and the standings."""

    def __init__(
        self, name: str, rules: Rules, network: Network, sample: bool = False, seed: int | None = None
    ) -> None:
        if (network.widths[0], network.widths[-1]) != (scorer_inputs(rules), 1):
            raise ValueError(f"The network of {name} has the wrong inputs or outputs for {rules!r}.")
        super().__init__(name, rules, network, MOVES, sample, seed)

    def _logits(self, observations: np.ndarray, legal: np.ndarray) -> np.ndarray:
        standings, moves = moves_layout(self.rules)
        rows, actions = np.divmod(np.flatnonzero(legal), legal.shape[1])
        features = observations[:, moves].reshape(*legal.shape, MOVE_FEATURES)
        logits = np.zeros(legal.shape, np.float32)
        logits[rows, actions] = self._network(np.hstack([features[rows, actions], observations[rows, standings]]))[:, 0]
        return logits
