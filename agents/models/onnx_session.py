"""Run an ONNX graph on observations, and on masks if it has an input for them."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np

from aggravation_env import InputError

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
