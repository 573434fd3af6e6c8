"""RLlib's view of the AEC environment, and a policy that finds the mask where PettingZoo puts it."""

from __future__ import annotations

from typing import Any

from ray.rllib.core import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from ray.tune.registry import register_env
from torch import nn

from aggravation_env import InputError, aggravation_v0

ENV_NAME, POLICY_NAME = "aggravation-v0", "shared"
_WIDTH = 64


class RLlibEnv(PettingZooEnv):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(aggravation_v0.env(**options))
        self.agents = self.possible_agents = list(self.env.possible_agents)  # the base class takes a set's order

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._moved: set[str] = set()
        self._early_rewards: dict[Any, float] = {}
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        """Hold back the shaping reward that an agent gets before its first move, which RLlib would drop."""
        self._moved.add(self.env.agent_selection)
        observations, rewards, *rest = super().step(action)
        for agent in rewards:
            if agent in self._moved:
                rewards[agent] += self._early_rewards.pop(agent, 0.0)
            elif self.env.agents:
                self._early_rewards[agent], rewards[agent] = rewards[agent], 0.0
        return observations, rewards, *rest

    def render(self) -> Any:
        return self.env.render()


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    """A small actor and critic that never choose an illegal action."""

    def setup(self) -> None:
        spaces: Any = self.observation_space
        (inputs,), (actions,) = spaces["observation"].shape, spaces["action_mask"].shape
        self.actor, self.critic = (
            nn.Sequential(nn.Linear(inputs, _WIDTH), nn.Tanh(), nn.Linear(_WIDTH, outputs)) for outputs in (actions, 1)
        )

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        seen = batch[Columns.OBS]
        return {Columns.ACTION_DIST_INPUTS: self.actor(seen["observation"]).masked_fill(seen["action_mask"] == 0, -1e4)}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Any:
        return self.critic(batch[Columns.OBS]["observation"]).squeeze(-1)


def configure(config: Any, options: dict[str, Any]) -> Any:
    env = aggravation_v0.env(**options)  # a bad option is refused here, not in a worker
    if options.get("mask_in_info"):
        raise InputError("RLlib's policy finds the mask in the observation. Leave mask_in_info out.")
    strict = env.illegal_action == "raise"  # RLlib's check of an environment plays an unmasked action
    register_env(ENV_NAME, RLlibEnv)
    spec = RLModuleSpec(MaskedModule, env.observation_space("player_0"), env.action_space("player_0"))
    return (
        config.environment(ENV_NAME, env_config=options, disable_env_checking=strict)
        .multi_agent(policies={POLICY_NAME}, policy_mapping_fn=lambda *_, **__: POLICY_NAME)
        .env_runners(batch_mode="complete_episodes")
        .rl_module(rl_module_spec=spec)
    )
