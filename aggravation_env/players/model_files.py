"""Players from files: our checkpoints, and other libraries' models through the loaders that packages announce.

A package announces a loader as an entry point in the group `aggravation_env.loaders`, named for the suffix that it
reads. It is called as `load(path, rules, observation=..., sample=..., trust_pickle=...)` and returns a player.
The one for "safetensors" builds the torch modules of our own checkpoints; `checkpoint_player` shows its arguments.
"""

from __future__ import annotations

import importlib.metadata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..common.chances import Chances
from ..common.checkpoint import MODULE, MOVE_SCORER, POLICY, Checkpoint
from ..common.extras import MissingExtraError, require_extra
from ..observations import observation_name
from ..rules import Rules
from .base import LoadedPlayer
from .networks import Network, ValueNetwork
from .policies import MoveScorer, PolicyPlayer
from .values import ValuePlayer

_GROUP = "aggravation_env.loaders"


def loader_for(path: Path) -> importlib.metadata.EntryPoint | None:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix in ("", "safetensors"):  # the search reads every installed package's metadata
        return None
    return _announced(suffix)


def _announced(suffix: str) -> importlib.metadata.EntryPoint | None:
    return next(iter(importlib.metadata.entry_points(group=_GROUP, name=suffix)), None)


def checkpoint_player(
    checkpoint: Checkpoint, name: str, rules: Rules, sample: bool, networks: Sequence[Any]
) -> LoadedPlayer:
    """`networks` are the user's functions, one of which may build the checkpoint's module."""
    checkpoint.require_rules(name, rules)
    observation, form = observation_name(checkpoint.observation), checkpoint.network["form"]
    logits: Any = _module(checkpoint, name, networks) if form == MODULE else Network(checkpoint.layers())
    player: LoadedPlayer
    if checkpoint.kind == POLICY:
        logits = MoveScorer(logits, name, rules) if form == MOVE_SCORER else logits
        player = PolicyPlayer(logits, rules, observation=observation, name=name, sample=sample)
    elif form != MODULE and observation == "values":
        player = ValueNetwork(logits, rules, name=name)
    else:
        player = ValuePlayer(Chances(logits, observation), rules, name=name, thread_safe=form != MODULE)
    player.training_steps = checkpoint.steps
    return player


def _module(checkpoint: Checkpoint, name: str, networks: Sequence[Any]) -> Callable[[np.ndarray], np.ndarray]:
    require_extra("train", f"The network of {name}", "torch")
    loader = _announced("safetensors")
    if loader is None:
        raise MissingExtraError(
            f"The loader for the network of {name} is not announced. Install aggravation-env again."
        )
    return loader.load()(checkpoint.weights_only(), name, networks)
