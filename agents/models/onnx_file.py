"""Run an ONNX graph on observations, and on masks if it has an input for them.

An `.onnx` file as a player. Opening one runs no code.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import InputError, LoadedPlayer, Rules, ValuePlayer
from aggravation_env.formats.checkpoint import (
    FEWEST_HIDDEN,
    MAX_BYTES,
    MODULE,
    POLICY,
    POOLED,
    Chances,
    Checkpoint,
    layer_widths,
)
from aggravation_env.formats.model import LoadOptions, Model
from aggravation_env.util.files import require_file
from aggravation_env.util.imports import require_extra

_TYPES = {"float": "float32", "double": "float64"}  # where ONNX's name is not NumPy's
_ROWS = 4096  # in one run, which bounds its memory


class Session:
    """It holds the whole model, so that it can be sent to another machine. Several threads may call it at once."""

    def __init__(self, model: bytes, name: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or importing it reports to its makers
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1  # matches have threads of their own
        settings.log_severity_level = 4  # errors are raised as well
        self._model, self._name = model, name
        try:
            self._session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
        except MemoryError:
            raise
        except Exception as error:  # its errors share no other base
            raise InputError(f"{name} is damaged, or needs a newer onnxruntime: {str(error)[:500]}") from None
        self._inputs = sorted(self._session.get_inputs(), key=lambda given: "mask" in given.name.lower())
        if not 1 <= len(self._inputs) <= 2 or not self._session.get_outputs():
            listed = ", ".join(f"{given.name} {given.shape}" for given in self._inputs) or "none"
            raise InputError(
                f"{name} must take observations, and may take masks, but its inputs are: {listed}. Export only the "
                "network from observations to logits."
            )
        shape = self._inputs[0].shape
        self._is_batched = len(shape) != 1
        row = shape[1:] if self._is_batched else shape
        self._fixed_rows = 1 if not self._is_batched else shape[0] if shape and _is_fixed(shape[0]) else None
        self.input_size = math.prod(row) if row and all(map(_is_fixed, row)) else None

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        """The first output, for observations and masks."""
        count, rows = len(arrays[0]), self._fixed_rows or _ROWS
        parts = [self._run([array[start : start + rows] for array in arrays]) for start in range(0, count, rows)]
        return np.concatenate(parts)[:count]

    def _run(self, arrays: list[np.ndarray]) -> np.ndarray:
        rows, feed = self._fixed_rows or len(arrays[0]), {}
        for given, array in zip(self._inputs, arrays, strict=False):
            kind = given.type.removeprefix("tensor(").removesuffix(")")
            array = array if len(array) == rows else np.resize(array, (rows, array.shape[1]))
            shape = [size if _is_fixed(size) else -1 for size in given.shape]
            feed[given.name] = (array.reshape(shape) if shape and shape.count(-1) < 2 else array).astype(
                _TYPES.get(kind, kind), copy=False
            )
        return np.asarray(self._session.run(None, feed)[0]).reshape(rows, -1)

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self._model, self._name)


def _is_fixed(size: Any) -> bool:
    return isinstance(size, int) and size > 0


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

    from .onnx_format import model_of_layers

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
