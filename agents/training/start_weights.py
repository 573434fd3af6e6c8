"""The weights that `start_from` names."""

from __future__ import annotations

import os

from aggravation_env import InputError, Rules, ValueNetwork, make_player, player_names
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
from aggravation_env.common.tensor_file import Tensors

from ..networks.blueprint import Blueprint
from ..networks.pooled import regrouped
from ..networks.stored import with_weights
from .config import WIDTHS, Config

_CHAMPIONS = ("champion", V1, V2)


def start_weights(config: Config, blueprint: Blueprint) -> Tensors:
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
