"""TorchRL's view of the AEC environment."""

from __future__ import annotations

from typing import Any

import numpy as np
from pettingzoo.utils import BaseWrapper
from torchrl.envs.libs.pettingzoo import PettingZooWrapper

from aggravation_env import aggravation_v0


class _LastMask(BaseWrapper):
    """Keeps the selected agent's mask from being empty: TorchRL draws an action from it even after the game."""

    def observe(self, agent: str) -> Any:
        seen = self.env.observe(agent)
        if agent == self.agent_selection and isinstance(seen, dict) and not seen["action_mask"].any():
            seen["action_mask"] = self._last_mask()
        return seen

    def step(self, action: Any) -> None:
        super().step(action)
        info = self.env.infos.get(self.agent_selection, {})
        if "action_mask" in info and not info["action_mask"].any():
            info["action_mask"] = self._last_mask()

    def _last_mask(self) -> np.ndarray:
        """As in the parallel view: the legal actions where the game stopped, or else the action 0."""
        mask = self.env.unwrapped.game.action_mask()
        mask[0] |= not mask.any()
        return mask


def make_env(options: dict[str, Any]) -> Any:
    env = _LastMask(aggravation_v0.env(**options))
    return PettingZooWrapper(env, group_map={"players": env.possible_agents}, use_mask=True, categorical_actions=True)
