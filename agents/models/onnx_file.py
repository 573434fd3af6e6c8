"""An `.onnx` file as a player. Opening one runs no code."""

from __future__ import annotations

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from aggravation_env import InputError, LoadedPlayer, Rules, ValuePlayer
from aggravation_env.common.chances import Chances
from aggravation_env.common.checkpoint import MAX_BYTES, MODULE, POLICY, POOLED, Checkpoint, layer_widths
from aggravation_env.common.extras import require_extra
from aggravation_env.common.files import require_file
from aggravation_env.common.models import LoadOptions, Model
from aggravation_env.common.pooled import FEWEST_HIDDEN

from .onnx_session import Session


def rules_of(path: Path) -> Rules | None:
    described = _read(path)[1]
    return described.rules if described else None


def load(path: Path, rules: Rules, options: LoadOptions) -> Model | Checkpoint | LoadedPlayer:
    """The loader that `pyproject.toml` announces to the resolver."""
    model, described = _read(path)
    if described:
        described.require_rules(str(path), rules)
        if checkpoint := _as_checkpoint(model, described):
            return checkpoint
    session = Session(model.SerializeToString(), str(path))
    if not described or described.kind == POLICY:
        observation, run = (described.observation, described.training_run) if described else (None, None)
        return Model([session], session.input_size, observation=observation, thread_safe=True, training_run=run)
    player = ValuePlayer(Chances(session, described.observation), rules, name=str(path), thread_safe=True)
    player.training_run = described.training_run
    return player


def _read(path: Path) -> tuple[Any, Checkpoint | None]:
    """The model, with the weights that it keeps in files beside it, and what `export` said of it."""
    require_extra("onnx", "An .onnx player", "onnx", "onnxruntime")
    import onnx

    from .onnx_format import description_of

    data = require_file(path, "model", MAX_BYTES).read_bytes()
    try:
        model = onnx.load_model_from_string(data)
        if not model.graph.node:
            raise InputError("it has no graph")
        _require_small_weights(model, path)
        onnx.load_external_data_for_model(model, str(path.parent))
        return model, description_of(model)
    except MemoryError:
        raise
    except InputError as error:
        raise InputError(f"Cannot use the model {path}: {str(error).rstrip('.')}.") from None
    except Exception as error:  # protobuf's and ONNX's errors share no other base
        raise InputError(f"{path} is cut off, damaged, or not an ONNX model: {error!r:.300}") from None


def _require_small_weights(model: Any, path: Path) -> None:
    total = 0
    for tensor in model.graph.initializer:
        if stored := {entry.key: entry.value for entry in tensor.external_data}:
            file = path.parent / stored["location"]
            if not file.is_file():
                raise InputError(f"it keeps its weights in {file}, which is missing. Copy that file with it")
            total += int(stored.get("length") or file.stat().st_size)
    if total > MAX_BYTES:
        raise InputError(f"its weights are too large: the limit is {MAX_BYTES >> 20} MB")


def _as_checkpoint(model: Any, described: Checkpoint) -> Checkpoint | None:
    """Layers that are still as we wrote them run in the game's own code, and so round exactly as they did."""
    from onnx import numpy_helper

    from .onnx_graphs import model_of_layers

    if described.network["form"] == MODULE:
        return None
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    checkpoint = dataclasses.replace(described, tensors=tensors)
    with contextlib.suppress(InputError):
        if described.network["form"] != POOLED:
            layer_widths(checkpoint.layers())
        elif len(checkpoint.pooled_layers(checkpoint.rules)) <= FEWEST_HIDDEN:
            return None
        if model_of_layers(checkpoint).graph == model.graph:
            return checkpoint
    return None
