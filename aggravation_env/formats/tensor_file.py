"""Safetensors files with a description in JSON and a checksum. Opening one runs no code.

Safetensors itself notices a file that is cut off, but not one whose bytes have changed.
"""

from __future__ import annotations

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from ..util.checks import InputError
from ..util.files import PathLike, parse_json, write_atomically

# The metadata key of the description, for each kind of file.
CHECKPOINT, SOLUTION, TABLE = "aggravation", "about", "table"

Tensors = dict[str, np.ndarray]


class TensorFile(NamedTuple):
    about: Any
    tensors: Tensors
    intact: bool  # whether the checksum is right


def _metadata(kind: str, about: dict[str, Any], tensors: Tensors) -> dict[str, str]:
    """A checkpoint's checksum covers the tensors' names too and stands in the description; another's beside it."""
    checksum = zlib.crc32(json.dumps(about).encode())
    for name, tensor in sorted(tensors.items()):
        if kind == CHECKPOINT:
            checksum = zlib.crc32(f"{name}{tensor.dtype}{tensor.shape}".encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).view(np.uint8).data, checksum)
    if kind == CHECKPOINT:
        return {kind: json.dumps({**about, "crc32": checksum})}
    return {kind: json.dumps(about), "crc": str(checksum)}


def write_tensor_file(path: PathLike, kind: str, about: dict[str, Any], tensors: Tensors) -> None:
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    write_atomically(path, safetensors.numpy.save(tensors, _metadata(kind, about, tensors)))


def stated_in(path: Path, kind: str) -> str | None:
    """A file's description, unchecked and without reading its tensors. None if it is of another kind."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get(kind)
    except safetensors.SafetensorError:
        return None


def read_tensor_file(path: Path, kind: str) -> TensorFile:
    """Raises `InputError` with a reason that the caller puts after the file's name."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()} if kind in metadata else {}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        with path.open("rb") as raw:
            ours = raw.read(64)[8:].startswith(b'{"__metadata__":{"' + kind.encode())
        fault = "is cut off or damaged; copy it again" if ours else "is not a checkpoint: not a safetensors file"
        raise InputError(f"it {fault} ({error})") from None
    if kind not in metadata:
        raise InputError("it is a safetensors file of another program")
    about = parse_json(metadata[kind])
    if not isinstance(about, dict):
        raise InputError("its metadata is damaged")
    stored = {**metadata, kind: json.dumps(about)}
    about.pop("crc32", None)
    return TensorFile(about, tensors, _metadata(kind, about, tensors).items() <= stored.items())
