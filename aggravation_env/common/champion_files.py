"""The champions' checkpoints, which ship in the package. Players are made from them, and runs start from them."""

from __future__ import annotations

import functools
from pathlib import Path

from .checkpoint import Checkpoint, load_checkpoint
from .shipped import shipped_folder

WEIGHTS = Path(__file__).parent.parent / "players" / "weights"
V1, V2 = "champion-v1", "champion-v2"


@functools.cache
def champion_checkpoint(file: str) -> Checkpoint:
    return load_checkpoint(shipped_folder(WEIGHTS) / f"{file}.safetensors")
