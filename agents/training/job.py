"""A config with everything that it names loaded and checked, so that it can run on another machine."""

from __future__ import annotations

import dataclasses
import os

import torch

from aggravation_env import InputError, LoadedPlayer, Rules, load_player
from aggravation_env.common.checkpoint import (
    Checkpoint,
)
from aggravation_env.common.imports import require_named
from aggravation_env.common.tensor_file import Tensors

from ..networks.blueprint import Blueprint
from ..networks.stored import users_function, with_weights
from ..seeds import Purpose, derive_seed
from .config import Config
from .players import Players, in_first_folder
from .start_weights import start_weights


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    players: Players
    blueprint: Blueprint
    first_weights: Tensors | None  # from `start_from`, or those of the run that is resumed

    @classmethod
    def load(cls, config: Config, latest: Checkpoint | None = None, on_ray: bool = False) -> Job:
        """`latest` is the checkpoint that the run goes on from. For a run `on_ray`, this machine needs no GPU."""
        if not (on_ray and gpus_on_ray(config.device)):
            require_device(config.device)
        before = latest.resume.get("players") if latest and latest.resume else None
        weights = latest.weights_only().tensors if latest else None
        blueprint = in_first_folder(cls.first_folder(latest) or os.getcwd(), lambda: _blueprint(config, weights))
        if config.start_from and not latest:
            weights = start_weights(config, blueprint)
        return cls(config, Players.load(config, before), blueprint, weights)

    @staticmethod
    def first_folder(latest: Checkpoint | None) -> str | None:
        """The working folder in which a run began. Format 1 does not say."""
        return latest.resume.get("players", {}).get("folder") if latest and latest.resume else None

    def player(
        self, checkpoint: Checkpoint, name: str, sample: bool = False, rules: Rules | None = None
    ) -> LoadedPlayer:
        """One of this run's checkpoints as a player."""
        return load_player(checkpoint, rules, name=name, sample=sample, network=self.blueprint.make)

    def module(self, checkpoint: Checkpoint) -> torch.nn.Module:
        return with_weights(self.blueprint, checkpoint.tensors)


def require_device(name: str) -> None:
    try:
        torch.zeros(1, device=name).cpu()
    except Exception as error:  # torch raises a different kind for each missing backend
        raise InputError(f'device = "{name}" is not available here ({str(error)[:200]}). Use "cpu".') from None


def gpus_on_ray(name: str) -> int:
    """How many GPUs a run on this device must ask Ray for."""
    kind, _, index = name.partition(":")
    if kind not in ("cuda", "xpu"):
        return 0
    if index not in ("", "0"):
        raise InputError(f'Ray chooses a GPU for each run, so device cannot be "{name}". Use "{kind}".')
    return 1


def _blueprint(config: Config, resumed: Tensors | None) -> Blueprint:
    fixed = config.algorithm_class.learns, config.rules, config.observation
    seed, varied = derive_seed(config.seed, Purpose.NETWORK), config.varied_rules
    if not config.has_users_network:
        hidden, value_hidden = config.learning.hidden, getattr(config.learning, "value_hidden", ())
        return Blueprint(*fixed, config.network, seed, None, tuple(hidden), tuple(value_hidden), varied_rules=varied)
    if isinstance(config.network, str):
        require_named(config.network, "Give it again: train(..., network=...), or --set network=MODULE:NAME.")
    name, make = users_function(config.network)
    blueprint = Blueprint(*fixed, name, seed, make, varied_rules=varied).checked()
    try:
        if resumed:
            with_weights(blueprint, resumed)
    except InputError as error:
        raise InputError(f"This is not the network that the run began with: {error}. Give that one.") from None
    return blueprint
