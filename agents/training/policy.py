"""The PPO policy: one small network, with shared weights, scores each legal move from its features."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import Tensor, nn

from aggravation_env.engine.observations import MOVE_FEATURES
from aggravation_env.networks.checkpoint import POLICY
from aggravation_env.rules import Rules

from ..players.policies import moves_layout, scorer_inputs
from .learner import Stack

_NEVER = -1e4  # the logit of an illegal action


class MoveScoringPolicy(MaskableActorCriticPolicy):
    """Legality is a move's first feature, so the masks that MaskablePPO passes in are not needed."""

    def __init__(self, *args: Any, rules: Rules, hidden: list[int], value_hidden: list[int], **kwargs: Any) -> None:
        self._rules, self._hidden, self._value_hidden = rules, hidden, value_hidden
        self._standings, self._moves = moves_layout(rules)
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Any) -> None:
        scorer = Stack([scorer_inputs(self._rules), *self._hidden, 1])
        critic = Stack([self._standings.stop + MOVE_FEATURES, *self._value_hidden, 1])
        self.networks = nn.ModuleDict({POLICY: scorer, "critic": critic})
        self.optimizer = torch.optim.Adam(self.parameters(), lr=lr_schedule(1), eps=1e-5, fused=True)

    def _judge(self, observations: Any) -> tuple[Tensor, Tensor]:
        """Log-probabilities [action, row], which is the quick way round for a softmax, and values."""
        moves = observations[:, self._moves].unflatten(1, (-1, MOVE_FEATURES))
        rows, actions = moves[:, :, 0].nonzero(as_tuple=True)
        features = moves[rows, actions]
        scores = self.networks[POLICY](torch.cat([features, observations[:, self._standings][rows]], dim=1))
        logits = scores.new_full((moves.shape[1], len(moves)), _NEVER).index_put((actions, rows), scores[:, 0])
        log_chances = logits.log_softmax(0)
        # The critic also sees what the move about to be made is likely to do.
        likely = features * log_chances.detach()[actions, rows, None].exp()
        expected = features.new_zeros(len(moves), MOVE_FEATURES).index_add_(0, rows, likely)
        return log_chances, self.networks["critic"](
            torch.cat([observations[:, : self._standings.stop], expected], dim=1)
        )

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
