"""Players from files: our checkpoints, and other libraries' models through the loaders that packages announce.

A package announces a loader as an entry point in the group `aggravation_env.loaders`, named for the suffix that it
reads. It is called as `load(path, rules, observation=..., sample=..., trust_pickle=...)` and returns a player.
"""

from __future__ import annotations

import importlib.metadata
from pathlib import Path

from ..common.checkpoint import POLICY, Checkpoint
from ..rules import Rules
from .base import LoadedPlayer
from .networks import Network, ValueNetwork
from .policies import MoveScorer, PolicyPlayer

_GROUP = "aggravation_env.loaders"


def loader_for(path: Path) -> importlib.metadata.EntryPoint | None:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix in ("", "safetensors"):  # the search reads every installed package's metadata
        return None
    return next(iter(importlib.metadata.entry_points(group=_GROUP, name=suffix)), None)


def checkpoint_player(checkpoint: Checkpoint, name: str, rules: Rules, sample: bool) -> LoadedPlayer:
    checkpoint.require_rules(name, rules)
    network = Network(checkpoint.layers())
    player: LoadedPlayer
    if checkpoint.kind == POLICY:
        player = PolicyPlayer(MoveScorer(network, name, rules), rules, name=name, sample=sample)
    else:
        player = ValueNetwork(network, rules, name=name)
    player.training_steps = checkpoint.steps
    return player
