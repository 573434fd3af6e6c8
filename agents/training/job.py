"""A config with everything that it names loaded and checked, so that it can run on another machine."""

from __future__ import annotations

import dataclasses
import os

import torch

from aggravation_env import InputError, LoadedPlayer, Rules, ValueNetwork, load_player, make_player, player_names
from aggravation_env.common.champion_files import V1, V2, champion_checkpoint
from aggravation_env.common.checkpoint import (
    POOLED,
    PROBE,
    VALUE,
    Checkpoint,
    checkpoint_in,
    layer_tensors,
    load_checkpoint,
)
from aggravation_env.common.files import user_path
from aggravation_env.common.imports import require_named
from aggravation_env.common.tensor_file import Tensors

from ..networks.blueprint import Blueprint
from ..networks.pooled import regrouped
from ..networks.stored import users_function, with_weights
from ..seeds import Purpose, derive_seed
from .config import WIDTHS, Config
from .players import Players, in_first_folder

_CHAMPIONS = ("champion", V1, V2)


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    players: Players
    blueprint: Blueprint
    first_weights: Tensors | None  # from `start_from`, or those of the run that is resumed

    @classmethod
    def load(cls, config: Config, latest: Checkpoint | None = None) -> Job:
        """`latest` is the checkpoint that the run goes on from."""
        _require_device(config.device)
        before = latest.resume.get("players") if latest and latest.resume else None
        weights = latest.weights_only().tensors if latest else None
        blueprint = in_first_folder(cls.first_folder(latest) or os.getcwd(), lambda: _blueprint(config, weights))
        if config.start_from and not latest:
            weights = _start_weights(config, blueprint)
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


def _require_device(name: str) -> None:
    try:
        torch.zeros(1, device=name).cpu()
    except Exception as error:  # torch raises a different kind for each missing backend
        raise InputError(f'device = "{name}" is not available here ({str(error)[:200]}). Use "cpu".') from None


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


def _start_weights(config: Config, blueprint: Blueprint) -> Tensors:
    """The rules do not matter, as long as the shapes fit."""
    path, given = user_path(config.start_from), f"start_from = {config.start_from!r}"
    if os.path.exists(path):
        start = load_checkpoint(checkpoint_in(path)).weights_only()
    elif config.start_from.strip().lower() in _CHAMPIONS:
        start = _champion(config.start_from.strip().lower(), blueprint)
    else:
        raise InputError(
            f'{given} is not a checkpoint, a run folder or "champion". Train that run first, or name another '
            "with --set start_from=PATH."
        )
    weights = {name: tensor for name, tensor in start.tensors.items() if name != PROBE}
    if start.network["name"] == blueprint.name == POOLED:
        weights = regrouped(weights, blueprint.rule_sets)
    try:
        if (start.kind, start.observation) != (blueprint.kind, blueprint.observation):
            raise InputError(f'this run trains a {blueprint.kind} network on "{blueprint.observation}"')
        with_weights(blueprint, weights)
    except InputError as error:
        raise InputError(
            f"{given} does not fit this run: {error}. It was trained for {start.rules!r} with {_made_with(start)}"
            + (f", and this run is for {config.rules!r}." if start.rules != config.rules else ".")
            + " Use the same settings here, or other weights."
        ) from None
    return weights


def _champion(name: str, blueprint: Blueprint) -> Checkpoint:
    """Without a version, the one whose network can fit. The weights of v1 for a table fit any rules on its board."""
    rules = blueprint.rules
    table = rules if V1 in player_names(rules) else Rules(players=rules.players, teams=rules.teams)
    if name == V2 or (name != V1 and (blueprint.name == POOLED or V1 not in player_names(table))):
        return champion_checkpoint(V2)
    champion = make_player(V1, table)
    assert isinstance(champion, ValueNetwork)
    tensors = layer_tensors(VALUE, champion.network.layers)
    config = {"algorithm": "td", "td": {"hidden": list(champion.network.widths[1:-1])}}
    return Checkpoint(VALUE, table, "values", {"name": "mlp"}, tensors, 0, config)


def _made_with(start: Checkpoint) -> str:
    algorithm = str(start.config.get("algorithm"))
    section = start.config.get(algorithm)
    widths = [
        f"{algorithm}.{key} = {section[key]}" for key in sorted(WIDTHS) if isinstance(section, dict) and key in section
    ]
    texts = {"algorithm": algorithm, "observation": start.observation, "network": start.network["name"]}
    return ", ".join([*(f"{key} = {text!r}" for key, text in texts.items()), *widths])
