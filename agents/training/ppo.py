"""MaskablePPO on the native vector environment, one rollout at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

from aggravation_env import OpponentPool
from aggravation_env.engine.observations import MOVES
from aggravation_env.engine.views import masks_of, observations_of
from aggravation_env.networks.checkpoint import POLICY, Checkpoint
from aggravation_env.players.base import BatchPlayer

from ..adapters.sb3 import AggravationVecEnv
from ..players.policies import MoveScorer
from ..seeds import Use, derive_seed
from .config import SELF, Config
from .learner import Learner, Tensors
from .policy import MoveScoringPolicy


class PPOLearner(Learner):
    kind = POLICY

    def __init__(self, config: Config, players: Mapping[str, BatchPlayer]) -> None:
        super().__init__(config)
        self._settings = settings = config.ppo
        # The pool's players stay in their seats; only their networks are replaced.
        self._earlier: list[Checkpoint] = []
        self._pool: list[MoveScorer] = []
        self._env = AggravationVecEnv(
            settings.games,
            derive_seed(config.seed, Use.TRAINING),
            rules=config.rules,
            observation="moves",
            skip_forced=settings.skip_forced,
            shaping=settings.shaping,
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
        self._env.native._games.set_opponents(self._opponents(players))
        self._model.set_logger(Logger(None, []))
        _, self._callback = self._model._setup_learn(config.steps)

    def _opponents(self, players: Mapping[str, BatchPlayer]) -> OpponentPool:
        weighted: list[tuple[BatchPlayer, float]] = []
        for name, weight in self._settings.opponents.items():
            if name.lower() == SELF:
                size, network = self._settings.pool_size, self.checkpoint().network()
                pool = [MoveScorer(SELF, self.config.rules, network) for _ in range(size)]
                self._pool += pool
                weighted += [(player, weight / size) for player in pool]
            else:
                weighted.append((players[name], weight))
        return OpponentPool([player for player, _ in weighted], [weight for _, weight in weighted])

    @property
    def games(self) -> np.ndarray:
        return self._env.native._games.games

    def _learn(self, done: float) -> tuple[int, float]:
        model = self._model
        model._current_progress_remaining, model.ent_coef = 1 - done, self._settings.entropy * (1 - done)
        model.collect_rollouts(self._env, self._callback, model.rollout_buffer, model.n_steps)
        model.train()
        return model.n_steps * model.n_envs, model.logger.name_to_value["train/loss"]

    def on_checkpoint(self) -> None:
        if self._pool:
            self._set_pool([*self._earlier, self.checkpoint()][-len(self._pool) :])

    def _set_pool(self, checkpoints: list[Checkpoint]) -> None:
        self._earlier = checkpoints
        for index, player in enumerate(self._pool):
            player._network = checkpoints[index % len(checkpoints)].network()

    def state(self) -> Tensors:
        state = super().state()
        for index, earlier in enumerate(self._earlier):
            state |= {
                f"resume.pool.{index}.{name}": tensor for name, tensor in earlier.tensors.items() if POLICY in name
            }
        return state

    def restore(self, checkpoint: Checkpoint) -> None:
        super().restore(checkpoint)
        self._model._last_obs = observations_of(self.config.rules, self.games, MOVES)
        self._env.native._games._masks = masks_of(self.config.rules, self.games).view(bool)
        pool: dict[int, Tensors] = {}
        for key, tensor in checkpoint.tensors.items():
            if key.startswith("resume.pool."):
                _, _, index, name = key.split(".", 3)
                pool.setdefault(int(index), {})[name] = tensor
        if pool:
            self._set_pool([dataclasses.replace(checkpoint, tensors=pool[index]) for index in sorted(pool)])
