"""The PPO policy: one small network, with shared weights, scores each legal move from its features."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import Tensor, nn

from aggravation_env import Rules, observation_layout
from aggravation_env.common.checkpoint import POLICY
from aggravation_env.common.move_scorer import scorer_inputs, scorer_width

from .learner import MLP

_NEVER = -1e4  # the logit of an illegal action


class MoveScoringPolicy(MaskableActorCriticPolicy):
    """Legality is a move's first feature, so the masks that MaskablePPO passes in are not needed."""

    def __init__(self, *args: Any, rules: Rules, hidden: list[int], value_hidden: list[int], **kwargs: Any) -> None:
        self._layout, self._hidden, self._value_hidden = observation_layout(rules, "moves"), hidden, value_hidden
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Any) -> None:
        moves = self._layout["moves"]
        scorer = MLP([scorer_width(self._layout), *self._hidden, 1])
        critic = MLP([moves.slice.start + moves.shape[1], *self._value_hidden, 1])
        self.networks = nn.ModuleDict({POLICY: scorer, "critic": critic})
        self.optimizer = torch.optim.Adam(self.parameters(), lr=lr_schedule(1), eps=1e-5, fused=True)

    def _judge(self, observations: Any) -> tuple[Tensor, Tensor]:
        """Log-probabilities [action, row], which is the quick way round for a softmax, and values."""
        action_count, feature_count = self._layout["moves"].shape
        rows, actions, inputs = scorer_inputs(observations, self._layout, torch)
        scores = self.networks[POLICY](inputs)
        logits = scores.new_full((action_count, len(observations)), _NEVER).index_put((actions, rows), scores[:, 0])
        log_chances = logits.log_softmax(0)
        # The critic sees all that comes before the moves, and what the move about to be made is likely to do.
        likely = inputs[:, :feature_count] * log_chances.detach()[actions, rows, None].exp()
        expected = inputs.new_zeros(len(observations), feature_count).index_add_(0, rows, likely)
        position = observations[:, : self._layout["moves"].slice.start]
        return log_chances, self.networks["critic"](torch.cat([position, expected], dim=1))

    def forward(
        self, obs: Any, deterministic: bool = False, action_masks: np.ndarray | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        log_chances, values = self._judge(obs)
        gumbel = 0 if deterministic else -(-torch.rand_like(log_chances).clamp_(min=1e-20).log()).log()
        actions = (log_chances + gumbel).max(0).indices
        return actions, values, log_chances.gather(0, actions[None])[0]

    def evaluate_actions(
        self, obs: Any, actions: Tensor, action_masks: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        log_chances, values = self._judge(obs)
        entropy = -(log_chances.clamp(min=-60).exp() * log_chances).sum(0)
        return values, log_chances.gather(0, actions[None])[0], entropy

    def predict_values(self, obs: Any) -> Tensor:
        return self._judge(obs)[1]

    def _predict(self, observation: Any, deterministic: bool = False, action_masks: np.ndarray | None = None) -> Tensor:
        return self.forward(observation, deterministic)[0]
