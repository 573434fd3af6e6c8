"""The champions' checkpoints, which ship in the package. Players are made from them, and runs start from them."""

from __future__ import annotations

import functools
from pathlib import Path

from ..rules import Rules
from .checkpoint import Checkpoint, load_checkpoint
from .shipped import shipped_folder

WEIGHTS = Path(__file__).parent.parent / "players" / "weights"
V1, V2 = "champion-v1", "champion-v2"
V1_FILES = {  # by the rules that each was trained for
    Rules(players=2): f"{V1}-two",
    Rules(players=4): f"{V1}-four",
    Rules(players=6): f"{V1}-six",
    Rules(players=4, teams=2): f"{V1}-teams",
}


@functools.cache
def champion_checkpoint(file: str) -> Checkpoint:
    return load_checkpoint(shipped_folder(WEIGHTS) / f"{file}.safetensors")
