"""Our checkpoints as players."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..common.chances import Chances
from ..common.checkpoint import MODULE, MOVE_SCORER, POLICY, POOLED, Checkpoint
from ..common.extras import MissingExtraError, require_extra
from ..observations import observation_name
from ..rules import Rules
from .base import LoadedPlayer
from .loaders import announced
from .networks import Network, ValueNetwork
from .policies import MoveScorer, PolicyPlayer
from .pooled import PooledNetwork
from .values import ValuePlayer


def checkpoint_player(
    checkpoint: Checkpoint, name: str, rules: Rules, sample: bool, networks: Sequence[Any]
) -> LoadedPlayer:
    """`networks` are the user's functions, one of which may build the checkpoint's module."""
    checkpoint.require_rules(name, rules)
    player = _player(checkpoint, name, rules, sample, networks)
    player.training_steps, player.training_run = checkpoint.steps, checkpoint.training_run
    return player


def _player(checkpoint: Checkpoint, name: str, rules: Rules, sample: bool, networks: Sequence[Any]) -> LoadedPlayer:
    observation, form = observation_name(checkpoint.observation), checkpoint.network["form"]
    if form == POOLED:
        return PooledNetwork(checkpoint.pooled_layers(rules), rules, name=name)
    logits: Any = _module(checkpoint, name, rules, networks) if form == MODULE else Network(checkpoint.layers())
    if checkpoint.kind == POLICY and form == MOVE_SCORER:
        return MoveScorer(logits, rules, name=name, sample=sample)
    if checkpoint.kind == POLICY:
        return PolicyPlayer(logits, rules, observation=observation, name=name, sample=sample)
    if form != MODULE and observation == "values":
        return ValueNetwork(logits, rules, name=name)
    return ValuePlayer(Chances(logits, observation), rules, name=name, thread_safe=form != MODULE)


def _module(
    checkpoint: Checkpoint, name: str, rules: Rules, networks: Sequence[Any]
) -> Callable[[np.ndarray], np.ndarray]:
    require_extra("train", f"The network of {name}", "torch")
    loader = announced("loaders", "safetensors")
    if loader is None:
        raise MissingExtraError(
            f"The loader for the network of {name} is not announced. Install aggravation-env again."
        )
    return loader(checkpoint.weights_only(), name, networks, rules)
