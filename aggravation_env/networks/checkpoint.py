"""Checkpoints: safetensors files with versioned JSON metadata. Loading one runs no code."""

from __future__ import annotations

import dataclasses
import json
import zlib
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..checks import one_of, whole_number
from ..files import PathLike, parse_json, require_file, require_version, write_atomically
from ..rules import Rules
from .layers import Layer, Network

FORMAT = 1
MAX_BYTES = 512 << 20
POLICY, VALUE = "policy", "value"
ENCODINGS = {POLICY: "moves-v0", VALUE: "values-v1"}
_METADATA_KEY = "aggravation"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    kind: str
    rules: Rules
    tensors: dict[str, np.ndarray]
    steps: int
    config: dict[str, Any]  # what made it, the seed included
    resume: dict[str, Any] | None = None  # in a run's latest checkpoint: what training needs to go on

    def layers(self, prefix: str) -> list[Layer]:
        layers: list[Layer] = []
        while (name := f"{prefix}.{len(layers)}") + ".weight" in self.tensors:
            layers.append((self.tensors[f"{name}.weight"], self.tensors.get(f"{name}.bias", np.empty(0))))
        return layers

    def network(self) -> Network:
        """The network that plays."""
        return Network(self.layers(self.kind))

    def save(self, path: PathLike) -> None:
        about = {
            "format": FORMAT,
            "kind": self.kind,
            "rules": vars(self.rules),
            "encoding": ENCODINGS[self.kind],
            "network": {"widths": self.network().widths.tolist(), "activation": "relu"},
            "steps": self.steps,
            "config": self.config,
            "resume": self.resume,
        }
        tensors = {name: np.array(tensor, order="C") for name, tensor in self.tensors.items()}
        about["crc32"] = _checksum(about, tensors)
        write_atomically(path, safetensors.numpy.save(tensors, {_METADATA_KEY: json.dumps(about)}))


def _checksum(about: dict[str, Any], tensors: dict[str, np.ndarray]) -> int:
    """Safetensors itself notices a file that is cut off, but not one whose bytes have changed."""
    checksum = zlib.crc32(json.dumps({key: value for key, value in about.items() if key != "crc32"}).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(tensor.tobytes(), zlib.crc32(f"{name}{tensor.dtype}{tensor.shape}".encode(), checksum))
    return checksum


def load_checkpoint(path: PathLike) -> Checkpoint:
    path = require_file(path, "checkpoint", MAX_BYTES)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_METADATA_KEY)
            tensors = {name: file.get_tensor(name) for name in file.keys()} if text else {}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        with path.open("rb") as raw:
            ours = raw.read(64)[8:].startswith(b'{"__metadata__":{"' + _METADATA_KEY.encode())
        fault = "is cut off or damaged; copy it again" if ours else "is not a checkpoint: not a safetensors file"
        raise ValueError(f"{path} {fault} ({error}).") from None
    if not text:
        raise ValueError(f"{path} is a safetensors file of another program, not an Aggravation checkpoint.")
    try:
        return _checked(parse_json(text), tensors)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        reason = str(error).rstrip(".") if isinstance(error, ValueError) else f"its metadata is damaged ({error!r})"
        raise ValueError(f"Cannot use the checkpoint {path}: {reason}.") from None


def _checked(about: Any, tensors: dict[str, np.ndarray]) -> Checkpoint:
    require_version(about.get("format"), FORMAT)
    kind = one_of("kind", about["kind"], ENCODINGS)
    one_of("encoding", about["encoding"], [ENCODINGS[kind]])
    steps = whole_number("steps", about["steps"], 0)
    checkpoint = Checkpoint(kind, Rules(**about["rules"]), tensors, steps, dict(about["config"]), about["resume"])
    if checkpoint.network().widths.tolist() != about["network"]["widths"]:
        raise ValueError("its layers are not those that its metadata lists")
    if about["crc32"] != _checksum(about, tensors):
        raise ValueError("it is damaged, for its checksum is wrong")
    return checkpoint
