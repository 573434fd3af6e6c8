"""The files of a training run.

`latest.safetensors` holds all that a run needs to go on, its metrics included, and is replaced in one
step. Every other file can be made again from it, so a run that is killed has no gap and no repeat.
"""

from __future__ import annotations

import dataclasses
import importlib.metadata
import json
import platform
from pathlib import Path
from typing import Any

import tomli_w
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from aggravation_env import InputError
from aggravation_env.common.checkpoint import BEST, HISTORY, LATEST, Checkpoint, load_checkpoint
from aggravation_env.common.files import parse_json, read_text, require_version, write_atomically

from ..csv_text import to_csv
from ..plots import plot_learning_curve
from .config import Config

FORMAT = 1
CONFIG, ABOUT, REPORT = "config.toml", "run.json", "report.json"
_PACKAGES = ("aggravation-env", "numpy", "numba", "gymnasium", "torch", "stable-baselines3", "sb3-contrib")

Metrics = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    def begin(self, config: Config) -> None:
        write_atomically(self.path / CONFIG, tomli_w.dumps(config.resolved()))
        if (self.path / ABOUT).exists():
            return
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        about = {
            "format": FORMAT,
            "seed": config.seed,
            "versions": {"python": platform.python_version(), **versions},
        }
        self.write_json(ABOUT, about)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        write_atomically(self.path / name, json.dumps(content, indent=2) + "\n")

    def latest(self) -> Checkpoint | None:
        if (self.path / ABOUT).exists():
            try:
                require_version(parse_json(read_text(self.path / ABOUT, "run", 1 << 20))["format"], FORMAT)
            except (InputError, KeyError, TypeError) as error:
                raise InputError(f"Cannot use {self.path / ABOUT}: {error}.") from None
        if not (self.path / LATEST).exists():
            if any((self.path / HISTORY).glob("step-*[1-9]*.safetensors")):
                raise InputError(
                    f"{self.path} has lost its {LATEST}. Start a new run with --set start_from=CHECKPOINT."
                )
            return None
        checkpoint = load_checkpoint(self.path / LATEST)
        if not isinstance(checkpoint.resume, dict):
            raise InputError(
                f"{self.path / LATEST} holds weights only. Start a new run with --set start_from=CHECKPOINT."
            )
        return checkpoint

    def checkpoint_at(self, steps: int) -> Path:
        return self.path / HISTORY / f"step-{steps:012}.safetensors"

    def save_latest(
        self, checkpoint: Checkpoint, state: dict[str, Any], history: list[Metrics], seconds: float
    ) -> None:
        resume = {"history": history, "seconds": seconds}
        dataclasses.replace(checkpoint, tensors=checkpoint.tensors | state, resume=resume).save(self.path / LATEST)

    def mark_best(self, steps: int) -> None:
        write_atomically(self.path / BEST, self.checkpoint_at(steps).read_bytes())

    def publish(self, config: Config, history: list[Metrics]) -> None:
        """Write all that follows from the history."""
        self.mark_best(max(history, key=lambda row: (row["win_rate"], row["steps"]))["steps"])
        write_atomically(self.path / "metrics.csv", to_csv(history))
        write_atomically(self.path / "tensorboard" / "events.out.tfevents.0.run", _events(history))
        plot_learning_curve(history, config.evaluation.opponent, 1 / config.rules.sides, self.path / "curve.png")


class _Bytes(bytearray):
    write = bytearray.extend


def _events(history: list[Metrics]) -> bytes:
    """The whole log each time. It only grows at its end, so a running TensorBoard reads on."""
    data = _Bytes()
    writer = RecordWriter(data)
    writer.write(Event(wall_time=history[0]["time"], file_version="brain.Event:2").SerializeToString())
    for row in history:
        tags = {"evaluation": ("win_rate", "low", "high", "regret"), "train": ("loss", "seconds")}
        values = [
            Summary.Value(tag=f"{group}/{key}", simple_value=row[key])
            for group, keys in tags.items()
            for key in keys
            if row.get(key) is not None
        ]
        writer.write(Event(wall_time=row["time"], step=row["steps"], summary=Summary(value=values)).SerializeToString())
    return bytes(data)
