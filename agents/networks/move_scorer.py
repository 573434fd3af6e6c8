"""The move scorer: one small network, with shared weights, scores each legal move from its features."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from aggravation_env import Rules, observation_layout

from .mlp import mlp

_NEVER = -1e4  # the logit of an illegal action


class MoveScorer(nn.Module):
    """For the "moves" observation. The critic sees all that comes before the moves, and what the next move will do."""

    def __init__(self, rules: Rules, hidden: Sequence[int], value_hidden: Sequence[int]) -> None:
        super().__init__()
        self._layout = observation_layout(rules, "moves")
        self._position = self._layout["moves"].slice.start
        self._actions, self._features = self._layout["moves"].shape
        self.policy = mlp([self._features + math.prod(self._layout["standings"].shape), *hidden, 1])
        self.critic = mlp([self._position + self._features, *value_hidden, 1])

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        count, moves = len(observations), self._layout["moves"].of(observations)
        rows, actions = torch.where(moves[:, :, 0] != 0)  # a move's first feature says that it is legal
        inputs = torch.cat([moves[rows, actions], observations[:, self._layout["standings"].slice][rows]], dim=1)
        scores, places = self.policy(inputs)[:, 0], actions * count + rows
        # Actions first, which is the quick way round for a softmax.
        logits = scores.new_full((self._actions * count,), _NEVER).index_copy_(0, places, scores).view(-1, count)
        with torch.no_grad():
            chances = logits.softmax(0).view(-1).index_select(0, places)
            expected = inputs.new_zeros(count, self._features)
            expected.index_add_(0, rows, inputs[:, : self._features] * chances[:, None])
            seen = torch.cat([observations[:, : self._position], expected], dim=1)
        return logits.T, self.critic(seen)[:, 0]
