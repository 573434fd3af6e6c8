"""MaskablePPO on the native vector environment, one rollout at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

from aggravation_env import LoadedPlayer, OpponentPool, States, load_player
from aggravation_env.common.checkpoint import POLICY, Checkpoint
from aggravation_env.common.tensor_file import Tensors

from ..adapters.sb3 import AggravationVecEnv
from ..seeds import Purpose, derive_seed
from .config import SELF, Config
from .learner import Learner
from .policy import MoveScoringPolicy


class _EarlierSelf:
    """A place in the pool of earlier checkpoints. It keeps its seats, and only its player is replaced."""

    name = SELF
    player: LoadedPlayer

    def act(self, states: States) -> np.ndarray:
        return self.player.act(states)


class PPOLearner(Learner):
    kind = POLICY

    def __init__(self, config: Config, players: Mapping[str, LoadedPlayer]) -> None:
        super().__init__(config)
        self._settings = settings = config.ppo
        self._earlier: list[Checkpoint] = []
        self._pool: list[_EarlierSelf] = []
        self._env = AggravationVecEnv(
            settings.games,
            derive_seed(config.seed, Purpose.TRAINING),
            rules=config.rules,
            observation="moves",
            skip_forced=settings.skip_forced,
            shaping=settings.shaping,
            discount=settings.gamma,
            opponents=self._opponents(players),
        )
        self._model = MaskablePPO(
            MoveScoringPolicy,
            self._env,
            learning_rate=lambda remaining: settings.rate_at(1 - remaining),
            n_steps=settings.rollout,
            batch_size=min(settings.batch_size, settings.games * settings.rollout),
            n_epochs=settings.epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip_range,
            policy_kwargs={
                "rules": config.rules,
                "hidden": settings.hidden,
                "value_hidden": settings.value_hidden,
            },
            device=self.device,
        )
        policy: Any = self._model.policy
        self.networks, self.optimizer = policy.networks, policy.optimizer
        self._fill_pool([self.checkpoint()])
        self._model.set_logger(Logger(None, []))
        _, self._callback = self._model._setup_learn(config.steps)  # noqa: SLF001

    def _opponents(self, players: Mapping[str, LoadedPlayer]) -> OpponentPool:
        weighted: list[tuple[LoadedPlayer | _EarlierSelf, float]] = []
        for name, weight in self._settings.opponents.items():
            if name.lower() == SELF:
                pool = [_EarlierSelf() for _ in range(self._settings.pool_size)]
                self._pool += pool
                weighted += [(player, weight / len(pool)) for player in pool]
            else:
                weighted.append((players[name], weight))
        return OpponentPool([player for player, _ in weighted], [weight for _, weight in weighted])

    def _save_games(self) -> Tensors:
        return self._env.native.state_dict()

    def _load_games(self, arrays: Tensors) -> None:
        self._model._last_obs = self._env.native.load_state_dict(arrays)  # noqa: SLF001

    def _learn(self, done: float) -> tuple[int, float]:
        model = self._model
        model._current_progress_remaining = 1 - done  # noqa: SLF001
        model.ent_coef = self._settings.entropy * (1 - done)
        model.collect_rollouts(self._env, self._callback, model.rollout_buffer, model.n_steps)
        model.train()
        return model.n_steps * model.n_envs, model.logger.name_to_value["train/loss"]

    def on_checkpoint(self) -> None:
        if self._pool:
            self._set_pool([*self._earlier, self.checkpoint()][-len(self._pool) :])

    def _set_pool(self, checkpoints: list[Checkpoint]) -> None:
        self._earlier = checkpoints
        self._fill_pool(checkpoints)

    def _fill_pool(self, checkpoints: list[Checkpoint]) -> None:
        for index, place in enumerate(self._pool):
            place.player = load_player(checkpoints[index % len(checkpoints)], name=SELF)

    def state(self) -> Tensors:
        state = super().state()
        for index, earlier in enumerate(self._earlier):
            state |= {
                f"resume.pool.{index}.{name}": tensor for name, tensor in earlier.tensors.items() if POLICY in name
            }
        return state

    def restore(self, checkpoint: Checkpoint) -> None:
        super().restore(checkpoint)
        pool: dict[int, Tensors] = {}
        for key, tensor in checkpoint.tensors.items():
            if key.startswith("resume.pool."):
                _, _, index, name = key.split(".", 3)
                pool.setdefault(int(index), {})[name] = tensor
        if pool:
            self._set_pool([dataclasses.replace(checkpoint, tensors=pool[index]) for index in sorted(pool)])
