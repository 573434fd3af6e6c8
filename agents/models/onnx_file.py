"""An `.onnx` file as a player. Opening one runs no code."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import InputError, Rules
from aggravation_env.formats.checkpoint import (
    FEWEST_HIDDEN,
    MAX_BYTES,
    MODULE,
    POOLED,
    Checkpoint,
    layer_widths,
)
from aggravation_env.formats.model import LoadOptions, Model
from aggravation_env.util.checks import blamed
from aggravation_env.util.files import require_file
from aggravation_env.util.imports import require_extra

_TYPES = {"float": "float32", "double": "float64"}  # where ONNX's name is not NumPy's
_ROWS = 4096  # in one run, which bounds its memory


def rules_of(path: Path) -> Rules | None:
    """Those of a file that `export` wrote. Any other program's records none."""
    described = _read(path)[1]
    return described.rules if described else None


def load_onnx(path: Path, rules: Rules, options: LoadOptions) -> Model | Checkpoint:
    """Another program's graph is a `Model`. One of ours is again the kind of player that was exported."""
    model, described = _read(path)
    if not described:
        return _foreign_model(model, str(path), options)
    described.require_rules(str(path), rules)
    if checkpoint := _as_checkpoint(model, described):
        return checkpoint
    return dataclasses.replace(described, graph=Session(model.SerializeToString(), str(path)))


def _foreign_model(model: Any, name: str, options: LoadOptions) -> Model:
    names, told = [output.name for output in model.graph.output], options.output
    listed = ", ".join(f"{number}: {output}" for number, output in enumerate(names))
    numbers: dict[object, int] = {key: number for number, output in enumerate(names) for key in (number, output)}
    if told in numbers:
        options.applied.add("output")
    elif told is not None and len(names) > 1:
        raise InputError(f"{name} has no output {told!r}. Its outputs are {listed}.")
    session = Session(model.SerializeToString(), name, numbers.get(told, 0))
    found = Model(session, input_size=session.input_size, thread_safe=True)
    if len(names) == 1:
        return found
    advice = f"\nIts outputs are {listed}. Name that of its scores with output= or --output."
    notes = () if told in numbers else (f"It plays by the first of its outputs ({listed}).",)
    return dataclasses.replace(found, advice=advice, notes=notes)


def _read(path: Path) -> tuple[Any, Checkpoint | None]:
    """The model, with the weights that it keeps in files beside it, and what `export` said of it."""
    require_extra("onnx", "An .onnx player", "onnx", "onnxruntime")
    import onnx

    from .onnx_format import description_of

    def explain(error: BaseException) -> InputError:
        if isinstance(error, InputError):
            return InputError(f"Cannot use the model {path}: {str(error).rstrip('.')}.")
        return InputError(f"{path} is cut off, damaged, or not an ONNX model: {error!r:.300}")

    data = require_file(path, "model", MAX_BYTES).read_bytes()
    with blamed(explain):  # protobuf's and ONNX's errors share no base
        model = onnx.load_model_from_string(data)
        if not model.graph.node:
            raise InputError("it has no graph")
        _require_weight_files(model, path)
        onnx.load_external_data_for_model(model, str(path.parent))
        return model, description_of(model)


def _require_weight_files(model: Any, path: Path) -> None:
    total = 0
    for tensor in model.graph.initializer:
        if stored := {entry.key: entry.value for entry in tensor.external_data}:
            file = path.parent / stored["location"]
            if not file.is_file():
                raise InputError(f"it keeps its weights in {file}, which is missing. Copy that file with it")
            if file.is_symlink() or file.stat().st_nlink > 1:
                raise InputError(
                    f"it keeps its weights in {file}, which is a link. ONNX follows none, since a link could lead to "
                    "any file. Copy the model and that file into one folder, as with cp -L"
                )
            total += int(stored.get("length") or file.stat().st_size)
    if total > MAX_BYTES:
        raise InputError(f"its weights are too large: the limit is {MAX_BYTES >> 20} MB")


def _as_checkpoint(model: Any, described: Checkpoint) -> Checkpoint | None:
    """Our layers, if the graph is still as we wrote it. They run in the game's own code, and so round as they did."""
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


class Session:
    """Runs a graph on observations, and on masks if it has an input for them. Several threads may call it at once.

    It holds the whole model, so that it can be sent to another machine.
    """

    def __init__(self, model: bytes, name: str, output: int = 0) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or importing it reports to its makers
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1  # matches have threads of their own
        settings.log_severity_level = 4  # errors are raised as well
        with blamed(lambda error: InputError(f"{name} is damaged, or needs a newer onnxruntime: {str(error)[:500]}")):
            self._session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
            self._output = self._session.get_outputs()[output].name
        self._arguments = model, name, output
        self._inputs = sorted(self._session.get_inputs(), key=lambda given: "mask" in given.name.lower())
        shape = self._inputs[0].shape if self._inputs else []
        batch, *row = [1, *shape] if len(shape) == 1 else shape or [None]
        self._fixed_rows = batch if _is_fixed(batch) else None
        self.input_size = math.prod(row) if row and all(map(_is_fixed, row)) else None
        if not 1 <= len(self._inputs) <= 2 or ((self._fixed_rows or 1) > 1 and not self.input_size):
            listed = ", ".join(f"{given.name} {given.shape}" for given in self._inputs) or "none"
            raise InputError(
                f"{name} must take observations [n, size], and may take masks, but its inputs are: {listed}. Export "
                "only the network from observations to logits."
            )

    def __call__(self, *arrays: np.ndarray) -> np.ndarray:
        count, rows = len(arrays[0]), self._fixed_rows or _ROWS
        parts = [self._run([array[start : start + rows] for array in arrays]) for start in range(0, count, rows)]
        return np.concatenate(parts)[:count]

    def _run(self, arrays: list[np.ndarray]) -> np.ndarray:
        rows, feed = self._fixed_rows or len(arrays[0]), {}
        for given, array in zip(self._inputs, arrays, strict=False):
            kind = given.type.removeprefix("tensor(").removesuffix(")")
            array = array if len(array) == rows else np.resize(array, (rows, *array.shape[1:]))
            shape = [size if _is_fixed(size) else -1 for size in given.shape]
            array = array.reshape(shape) if shape and shape.count(-1) < 2 else array
            feed[given.name] = array.astype(_TYPES.get(kind, kind), copy=False)
        found = np.asarray(self._session.run([self._output], feed)[0])
        if rows > 1 and found.squeeze().shape[:1] != (rows,):
            raise InputError(
                f"For {rows} positions its output {self._output} has the shape {found.shape}, and not a row for each. "
                "Export it as [n, actions]."
            )
        return found.reshape(rows, -1)

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, self._arguments


def _is_fixed(size: Any) -> bool:
    return isinstance(size, int) and size > 0
