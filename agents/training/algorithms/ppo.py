"""Stable-Baselines3's MaskablePPO on the native vector environment, one rollout at a time.

SB3 collects, estimates advantages and optimizes. It is given a policy, a buffer, an environment and a logger.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

import numpy as np
import torch
from pydantic import Field
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch import Tensor

from aggravation_agents import Algorithm, PolicySettings, Update, make_sb3_env

_NEVER = -1e9  # the logit of an illegal action
_LOGGED = {  # our name for each of SB3's
    "loss": "loss",
    "policy_loss": "policy_gradient_loss",
    "value_loss": "value_loss",
    "kl": "approx_kl",
    "clip_fraction": "clip_fraction",
    "explained_variance": "explained_variance",
}


class PPOSettings(PolicySettings):
    epochs: int = Field(default=2, ge=1, le=100)
    """Passes over each rollout."""
    gamma: float = Field(default=1.0, ge=0, le=1)
    """The discount. Shaping is given it too, and so stays potential-based."""
    gae_lambda: float = Field(default=0.5, ge=0, le=1)
    """How far advantages look ahead."""
    clip_range: float = Field(default=0.2, gt=0)
    """PPO's limit on the change of a probability."""
    entropy: float = Field(default=0.005, ge=0)
    """The weight of the entropy bonus at the start; it falls to zero."""
    shaping: float = 0.5
    """The weight of the environment's potential-based reward."""
    skip_forced: bool = True
    """Whether moves without a choice are played for the learner."""


class Policy(MaskableActorCriticPolicy):
    """Any module from observations to logits and values, with the illegal actions masked."""

    def __init__(self, observations: Any, actions: Any, schedule: Any, network: torch.nn.Module) -> None:
        super().__init__(observations, actions, schedule, net_arch=[], ortho_init=False)  # its layers are never used
        self.network = network
        fused = torch.__version__ >= "2.4"  # the faster Adam, which earlier releases lack on the CPU
        self.optimizer = torch.optim.Adam(network.parameters(), eps=1e-5, fused=fused)

    def judge(self, observations: Any, masks: Any) -> tuple[Tensor, Tensor]:
        """Log-probabilities [action, row], which is the quick way round for a softmax, and values."""
        logits, values = self.network(observations)
        legal = torch.as_tensor(masks, device=logits.device).reshape(logits.shape).T.contiguous()
        return torch.where(legal, logits.T.contiguous(), _NEVER).log_softmax(0), values

    def forward(self, obs: Any, deterministic: bool = False, action_masks: Any = None) -> tuple[Tensor, Tensor, Tensor]:
        log_chances, values = self.judge(obs, action_masks)
        bounds = log_chances.softmax(0).cumsum(0)  # unlike exp, softmax is quick on very negative numbers
        actions = (bounds <= torch.rand_like(bounds[-1]) * bounds[-1]).sum(0)
        return actions, values, log_chances.gather(0, actions[None])[0]

    def evaluate_actions(self, obs: Any, actions: Tensor, action_masks: Any = None) -> tuple[Tensor, Tensor, Tensor]:
        log_chances, values = self.judge(obs, action_masks)
        entropy = -(log_chances.softmax(0) * log_chances).sum(0)
        return values, log_chances.gather(0, actions[None])[0], entropy

    def predict_values(self, obs: Any) -> Tensor:
        return self.network(obs)[1]


class Buffer(MaskableRolloutBuffer):
    """SB3's buffer without its copies: it keeps its memory, and gathers each minibatch straight from it."""

    def __init__(self, *args: Any, minibatches: Callable[[int], list[np.ndarray]], **kwargs: Any) -> None:
        self.minibatches, self.has_memory = minibatches, False
        super().__init__(*args, **kwargs)
        self.action_masks, self.has_memory = self.action_masks.astype(bool), True

    def reset(self) -> None:
        if not self.has_memory:
            super().reset()
        self.pos, self.full = 0, False

    def add(self, *step: Any, action_masks: Any = None, **_: Any) -> None:
        observations, actions, rewards, starts, values, log_chances = step
        at, self.pos, self.full = self.pos, self.pos + 1, self.pos + 1 == self.buffer_size
        torch.from_numpy(self.observations[at]).copy_(torch.from_numpy(observations))  # on all of torch's threads
        self.actions[at], self.rewards[at], self.episode_starts[at] = actions, rewards, starts
        self.values[at], self.log_probs[at] = values.cpu().numpy(), log_chances.cpu().numpy()
        self.action_masks[at] = action_masks

    def get(self, batch_size: int | None = None) -> Generator[MaskableRolloutBufferSamples, None, None]:  # type: ignore[override]
        arrays = self.observations, self.actions, self.values, self.log_probs, self.advantages, self.returns
        steps = [torch.from_numpy(array).flatten(0, 1) for array in (*arrays, self.action_masks)]
        for rows in map(torch.from_numpy, self.minibatches(self.buffer_size * self.n_envs)):
            yield MaskableRolloutBufferSamples(*(column.index_select(0, rows).to(self.device) for column in steps))


class Games(VecEnvWrapper):
    """The environment as `learn` finds it: `reset` gives the games as they stand, so that saved ones go on."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.native, self.observations, self.won = env.native, env.reset(), list[bool]()

    def reset(self) -> Any:
        return self.observations

    def step_wait(self) -> Any:
        self.observations, rewards, done, infos = self.venv.step_wait()
        self.won += [infos[row]["is_success"] for row in np.flatnonzero(done)]
        return self.observations, rewards, done, infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        return [self.venv.env_method(method_name, *args, **kwargs)]  # one block, as SB3 would stack masks row by row


class PPO(Algorithm):
    name, learns, Settings, observation = "ppo", "policy", PPOSettings, "moves"

    def start(self) -> None:
        settings = self.settings
        self.games = Games(
            make_sb3_env(
                settings.games,
                seed=range(self.seed, self.seed + settings.games),
                rules=self.rules,
                observation=self.observation,
                skip_forced=settings.skip_forced,
                shaping=settings.shaping,
                discount=settings.gamma,
                opponents=self.opponents,
            )
        )
        self.learning_rate = settings.learning_rate
        self.model = MaskablePPO(
            Policy,
            self.games,
            learning_rate=lambda _: self.learning_rate,
            n_steps=settings.rollout,
            batch_size=settings.batch_size,
            n_epochs=settings.epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip_range,
            rollout_buffer_class=Buffer,
            rollout_buffer_kwargs={"minibatches": self.minibatches},
            policy_kwargs={"network": self.network},
            device=self.device,
        )
        self.model.set_logger(Logger(None, []))
        self.optimizer = self.model.policy.optimizer
        # Otherwise each `learn` makes its own, which holds observations in a reference cycle.
        self.callback = CallbackList([])

    def update(self, done: float) -> Update:
        steps, self.games.won = self.settings.games * self.settings.rollout, []
        self.learning_rate = self.optimizer.param_groups[0]["lr"]
        self.model.ent_coef = self.settings.entropy * (1 - done)
        self.model.learn(steps, self.callback, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        logged = self.model.logger.name_to_value
        metrics = {ours: logged[f"train/{theirs}"] for ours, theirs in _LOGGED.items()}
        return Update(steps, {**metrics, "entropy": -logged["train/entropy_loss"]}, self.games.won)

    def state_dict(self) -> dict[str, np.ndarray]:
        return self.games.native.state_dict()

    def load_state_dict(self, arrays: dict[str, np.ndarray]) -> None:
        self.games.observations = self.games.native.load_state_dict(arrays)
