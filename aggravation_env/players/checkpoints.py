"""Our checkpoints as players."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..common.chances import Chances
from ..common.checkpoint import MODULE, MOVE_SCORER, POLICY, Checkpoint
from ..common.extras import MissingExtraError, require_extra
from ..observations import observation_name
from ..rules import Rules
from .base import LoadedPlayer
from .loaders import announced
from .networks import Network, ValueNetwork
from .policies import MoveScorer, PolicyPlayer
from .values import ValuePlayer


def checkpoint_player(
    checkpoint: Checkpoint, name: str, rules: Rules, sample: bool, networks: Sequence[Any]
) -> LoadedPlayer:
    """`networks` are the user's functions, one of which may build the checkpoint's module."""
    checkpoint.require_rules(name, rules)
    observation, form = observation_name(checkpoint.observation), checkpoint.network["form"]
    logits: Any = _module(checkpoint, name, networks) if form == MODULE else Network(checkpoint.layers())
    player: LoadedPlayer
    if checkpoint.kind == POLICY and form == MOVE_SCORER:
        player = MoveScorer(logits, rules, name=name, sample=sample)
    elif checkpoint.kind == POLICY:
        player = PolicyPlayer(logits, rules, observation=observation, name=name, sample=sample)
    elif form != MODULE and observation == "values":
        player = ValueNetwork(logits, rules, name=name)
    else:
        player = ValuePlayer(Chances(logits, observation), rules, name=name, thread_safe=form != MODULE)
    player.training_steps = checkpoint.steps
    return player


def _module(checkpoint: Checkpoint, name: str, networks: Sequence[Any]) -> Callable[[np.ndarray], np.ndarray]:
    require_extra("train", f"The network of {name}", "torch")
    loader = announced("loaders", "safetensors")
    if loader is None:
        raise MissingExtraError(
            f"The loader for the network of {name} is not announced. Install aggravation-env again."
        )
    return loader(checkpoint.weights_only(), name, networks)
