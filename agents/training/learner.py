"""An algorithm at work: its network, its optimizer and its pool, which are saved and restored together."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from aggravation_env import (
    InputError,
    LoadedPlayer,
    OpponentPool,
    PolicyPlayer,
    Rules,
    States,
    ValuePlayer,
    load_player,
)
from aggravation_env.formats.checkpoint import IS_COALITION, MODULE, POLICY, Chances, Checkpoint
from aggravation_env.formats.tensor_file import Tensors
from aggravation_env.util.checks import shown

from ..config.opponents import LEARNER, SELF
from ..config.schema import Config
from ..interrupts import DivergedError
from ..seeds import Purpose, derive_seed
from .algorithm import Algorithm, Update
from .job import Job
from .networks.blueprint import Logits, as_array
from .networks.own_player import with_moves
from .run_folder import GAMES, OPTIMIZER, POOL, numbered_parts, part, with_prefix


class Place:
    """Stands in an environment's seats for a player that is replaced while the games go on, as in the pool "self"."""

    name = SELF
    player: LoadedPlayer

    def act(self, states: States) -> np.ndarray:
        return self.player.act(states)


class Learner:
    """Given a run's `latest` checkpoint, it goes on exactly as if it had never stopped."""

    def __init__(self, job: Job, latest: Checkpoint | None = None) -> None:
        config = job.config
        self.config, self.steps, self.job, self._blueprint = config, 0, job, job.blueprint
        self._stored_config, self._earlier, self._pool = config.resolved(), list[Tensors](), list[Place]()
        device, self.network = torch.device(config.device), job.blueprint.build()
        if job.first_weights:
            job.blueprint.load_weights(self.network, job.first_weights)
        self.algorithm: Algorithm = config.algorithm_class()
        vars(self.algorithm).update(
            settings=job.settings,
            rules=config.rules,
            rule_sets=list(job.blueprint.rule_sets),
            observation=job.blueprint.observation,
            network=self.network.to(device),
            opponents=None if config.seats.are_all_learners else self._opponents(),
            player=self._current_player,
            seed=derive_seed(config.seed, Purpose.TRAINING),
            threads=config.threads,
            device=device,
        )
        self._first = self.checkpoint()  # players are made by putting other weights into it
        self._fill_pool([self._first.tensors])
        if latest and job.blueprint.played_by:  # refuses a player that has changed
            job.player(latest, "the run")
        self._reseed()
        self.algorithm.start()
        if not isinstance(getattr(self.algorithm, "optimizer", None), torch.optim.Optimizer):
            raise InputError(f"start() of the algorithm {self.algorithm.name} must set self.optimizer.")
        optimizer = self.algorithm.optimizer
        base = optimizer.defaults.get("lr")
        self._rate_factors = [group["lr"] / base if base else 1.0 for group in optimizer.param_groups]
        self.state()  # refuses a state that cannot be stored, before anything is trained
        if latest:
            self._restore(latest)

    def _opponents(self) -> OpponentPool | list[OpponentPool]:
        """One pool for all other seats or, if they differ, one for each."""
        self._pool = [Place() for _ in range(self.config.learning.pool_size if self.config.plays_itself else 0)]
        meant: dict[Any, list[Any]] = {SELF: self._pool, LEARNER: [None]}
        pools, seats = [], self.job.seats
        for seat in seats:
            members = [(meant.get(player, [player]), weight) for player, weight in seat]
            weighted = [(one, weight / len(some)) for some, weight in members for one in some]
            pools.append(OpponentPool([one for one, _ in weighted], [weight for _, weight in weighted]))
        return pools[0] if all(seat == seats[0] for seat in seats) else pools

    def _current_player(self, rules: Rules | None = None) -> LoadedPlayer:
        """The network as it is now. Compiled layers get a copy of the weights, and any other module plays itself."""
        rules, observation = rules or self.config.rules, self._blueprint.observation
        if self._blueprint.played_by:
            return self.job.player(self._weights(), SELF, rules=rules)
        if self._blueprint.form != MODULE:
            network = self._first.network | {IS_COALITION: False}  # a coalition's algorithm needs its values
            current = dataclasses.replace(
                self._first, network=network, tensors=self._blueprint.weights_of(self.network)
            )
            return load_player(current, rules, name=SELF, observation=self.job.users_observation)
        logits = Logits(self._blueprint.for_rules(self.network, rules), self._blueprint.kind, self.algorithm.device)
        if self._blueprint.kind == POLICY:
            return PolicyPlayer(logits, rules, observation=observation, name=self._blueprint.name)
        return ValuePlayer(Chances(logits, observation, self._blueprint.is_reply), rules, name=self._blueprint.name)

    def _reseed(self) -> None:
        seed = derive_seed(self.config.seed, Purpose.LEARNING, self.steps)
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would also reseed every other device
        if (device := self.algorithm.device).type != "cpu":
            getattr(torch, device.type).set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        self.algorithm.rng = np.random.default_rng(seed)

    def iterate(self) -> Update:
        """One rollout and its gradient steps."""
        settings, done = self.config.learning, self.steps / self.config.steps
        rate = settings.learning_rate + done * (settings.final_learning_rate - settings.learning_rate)
        for group, factor in zip(self.algorithm.optimizer.param_groups, self._rate_factors, strict=True):
            group["lr"] = rate * factor
        self._reseed()
        self.network.train()
        update = self.algorithm.update(done)
        if not isinstance(update, Update) or update.steps < 1 or "loss" not in update.metrics:
            raise InputError(
                f"update() of the algorithm {self.algorithm.name} must return an Update with at least one step "
                f'and a "loss", not {shown(update)}.'
            )
        metrics = {name: float(value) for name, value in update.metrics.items()}
        if not math.isfinite(metrics["loss"]) or not all(
            weight.isfinite().all() for weight in self.network.parameters()
        ):
            raise DivergedError(
                f"The loss or the weights are not finite after {self.steps:,} steps. The last good "
                "checkpoint is kept. Start a new run with a lower learning_rate."
            )
        self.steps += int(update.steps)
        # A metric can be undefined, as the explained variance is when all returns are the same.
        defined = {name: value for name, value in metrics.items() if math.isfinite(value)}
        return dataclasses.replace(update, metrics=defined | {"learning_rate": defined.get("learning_rate", rate)})

    def checkpoint(self) -> Checkpoint:
        weights = self._weights()
        if not self._blueprint.played_by:
            return weights
        return with_moves(weights, self.job.player(weights, SELF, rules=self.config.rules))

    def _weights(self) -> Checkpoint:
        return self._blueprint.checkpoint(self.network, self.steps, self._stored_config)

    def renew_pool(self) -> None:
        """The present weights join the opponent "self", in place of the oldest."""
        self._earlier = [*self._earlier, self.checkpoint().tensors][-len(self._pool) :]
        self._fill_pool(self._earlier)

    def _fill_pool(self, weights: list[Tensors]) -> None:
        for index, place in enumerate(self._pool):
            earlier = dataclasses.replace(self._first, tensors=weights[index % len(weights)])
            place.player = self.job.player(earlier, SELF)

    def state(self) -> Tensors:
        """The games, the optimizer and the pool, as tensors for `latest.safetensors`."""
        own = self.algorithm.state_dict()
        for key, value in own.items() if isinstance(own, Mapping) else [("what it returns", None)]:
            if not isinstance(key, str) or np.asarray(value).dtype.kind not in "biuf":
                raise InputError(
                    f"state_dict() of the algorithm {self.algorithm.name} must return a flat dict of arrays or "
                    f"numbers, but {key!r} is {shown(value)}."
                )
        state = with_prefix(GAMES, own)
        for index, moments in self.algorithm.optimizer.state_dict()["state"].items():
            arrays = {name: as_array(torch.as_tensor(value)) for name, value in moments.items() if value is not None}
            state |= with_prefix(f"{OPTIMIZER}{index}.", arrays)
        for index, weights in enumerate(self._earlier):
            state |= with_prefix(f"{POOL}{index}.", weights)
        return state

    def _restore(self, latest: Checkpoint) -> None:
        """The reverse of `state`."""
        self.steps, optimizer = latest.steps, self.algorithm.optimizer
        self.algorithm.load_state_dict(part(GAMES, latest.tensors))
        moments = {
            index: {name: torch.tensor(array) for name, array in arrays.items()}
            for index, arrays in numbered_parts(OPTIMIZER, latest.tensors).items()
        }
        optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
        if earlier := list(numbered_parts(POOL, latest.tensors).values()):
            self._earlier = earlier
            self._fill_pool(earlier)


@contextlib.contextmanager
def own_torch_state(config: Config) -> Iterator[None]:
    """Leave torch's threads, random numbers and gradient mode as the calling program had them."""
    # Once it has freed a block this large, glibc keeps smaller ones. Otherwise each minibatch pays for fresh pages.
    np.empty(31 << 20, np.uint8)
    before, device = torch.get_num_threads(), torch.device(config.device)
    torch.set_num_threads(config.threads)
    try:
        others: Any = {"devices": []} if device.type == "cpu" else {"devices": [device], "device_type": device.type}
        with torch.random.fork_rng(**others), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)
