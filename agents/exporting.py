"""Write one of our players as an ONNX file."""

from __future__ import annotations

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import InputError, LoadedPlayer, PooledNetwork, Rules, ValueNetwork, load_player
from aggravation_env.formats.checkpoint import (
    IS_REPLY,
    LAYERS,
    MODULE,
    PLAYED_BY,
    POLICY,
    POOLED,
    VALUE,
    Checkpoint,
    is_checkpoint,
    layer_tensors,
    load_checkpoint,
    pooled_tensors,
)
from aggravation_env.formats.runs import checkpoint_in
from aggravation_env.util.checks import listed
from aggravation_env.util.files import PathLike, require_new, user_path, write_atomically
from aggravation_env.util.imports import require_extra

from .identity import fixed_positions
from .models.onnx_file import Session

_FIXED_ROWS = 64  # of a graph that cannot take batches of any size
_CHECKED_BATCHES = slice(None), slice(-1, None), slice(-7, None)


def export(
    player: Any, out: PathLike, rules: Rules | None = None, *, network: Any = None, observation: Any = None
) -> Path:
    """Write a trained player as an ONNX file, which plays without torch and without your code.

    The graph maps "observations" [n, size] to "logits". A policy has one for each action, which are not masked. A
    value network has one for each side, in turn order from the side to roll. The file's metadata has the "rules",
    the "observation" and the "kind", so `load_player` needs nothing but its path. It needs the `[onnx]` extra.

    Args:
        player: A run folder, a checkpoint, a champion's name, a `ValueNetwork` or a `PooledNetwork`.
        out: A new file, whose name ends in .onnx.
        rules: The rules; by default those of `rules_for`. The file plays these alone, even if the player knows more.
        network: As in `load_player`, for a checkpoint of your own network.
        observation: As in `load_player`, for a checkpoint of your own observation. The file needs it to play, too.

    Returns:
        The path that was written.

    Raises:
        InputError: The player has no network of ours, or ONNX cannot express its network.
        FileExistsError: `out` exists.
    """
    require_extra("onnx", "Exporting", "onnx", "onnxruntime")
    from .models.onnx_format import describe, model_of_layers

    path = user_path(out, "out")
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path} must end in .onnx, since that is how a player is known to be ONNX.")
    require_new(path)
    if _is_played_by_code(player.source if isinstance(player, LoadedPlayer) else player):
        raise InputError("This checkpoint is played by its algorithm's code, which no ONNX file can hold.")
    checkpoint = _checkpoint_of(loaded := load_player(player, rules, network=network, observation=observation))
    if checkpoint.network["form"] == MODULE:
        seen = observation or loaded.observation or checkpoint.observation
        model = _model_of_module(checkpoint, loaded.name, network, loaded.rules, seen)
    else:
        model = model_of_layers(checkpoint)
    describe(model, dataclasses.replace(checkpoint, rules=loaded.rules, exported_run=loaded.training_run))
    write_atomically(path, model.SerializeToString(), replace=False)
    return path


def _is_played_by_code(given: Any) -> bool:
    with contextlib.suppress(InputError):  # it is no checkpoint
        return PLAYED_BY in load_checkpoint(checkpoint_in(user_path(given))).network
    return False


def _checkpoint_of(player: LoadedPlayer) -> Checkpoint:
    if player.depth or player.sample:
        how = f"add @{player.depth} to the file's name" if player.depth else "give --sample"
        raise InputError(f"{player.name} does more than run its network. Export the network, and {how} to play it.")
    if isinstance(player, ValueNetwork | PooledNetwork):
        if isinstance(player, ValueNetwork):
            observation, form, tensors = "values", LAYERS, layer_tensors(VALUE, player.network.layers)
        else:
            observation, form, tensors = "marbles", POOLED, pooled_tensors(player.layers)
        network = {"form": form, IS_REPLY: True} if player.is_reply else {"form": form}
        return Checkpoint(VALUE, player.rules, observation, network, tensors, player.training_steps or 0, {})
    if player.source is None or (player.source.exists() and not is_checkpoint(player.source)):
        raise InputError(
            f"{player.name} cannot be exported. Name one run folder, a checkpoint or champion. For a torch module "
            "of your own, use torch.onnx.export."
        )
    checkpoint = load_checkpoint(player.source).weights_only()
    if checkpoint.steps != player.training_steps:
        raise InputError(f"{player.source} has changed since {player.name} was loaded from it. Name the file itself.")
    return checkpoint


def _model_of_module(checkpoint: Checkpoint, name: str, network: Any, rules: Rules, observation: Any) -> Any:
    """Only a graph that gives what the module gives. Tracing can lose a branch, or fix the size of a batch."""
    require_extra("onnx", "Exporting a torch module", "onnxscript")
    from .training.networks.blueprint import agree, load_module
    from .training.networks.onnx_export import TRACES, model_of_module

    logits = load_module(checkpoint, name, [] if network is None else listed(network), rules, observation)
    states = fixed_positions(rules)
    observations = (states if checkpoint.kind == POLICY else states.before_roll()).observe(observation)
    counted = states.action_masks() == 1 if checkpoint.kind == POLICY else np.ones((len(states), 1), bool)
    for any_size in (True, False):
        try:
            model = model_of_module(logits, observations[:_FIXED_ROWS], any_size)
            session = Session(model.SerializeToString(), "the exporter's graph")
            fault = "the graph gives other outputs than the module"
            if all(
                agree(*(np.where(counted[rows], run(observations[rows]), 0) for run in (session, logits)))
                for rows in _CHECKED_BATCHES
            ):
                return model
        except MemoryError:
            raise
        except Exception as error:  # the exporter passes on whatever the module or torch raises
            fault = str(error.__cause__ or error).strip().partition("\n")[0][:300]
    upgrade = " Or upgrade torch to 2.9 or later, which can export more." if TRACES else ""
    raise InputError(
        f"The network of {name} cannot be written as ONNX: {fault.rstrip('.')}. Its forward method may not branch on "
        f"its input's values, or leave torch. Use torch.where in place of `if`.{upgrade}"
    )
