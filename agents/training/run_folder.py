"""The files of a training run.

`latest.safetensors` holds all that a run needs to go on, and is replaced in one step. The config, the best checkpoint
and the logs can be made again from it, so a run that is killed has no gap and no repeat.
"""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.metadata
import json
import platform
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import InputError
from aggravation_env.formats.checkpoint import RESUME, Checkpoint, load_checkpoint
from aggravation_env.formats.runs import BEST, HISTORY, LATEST, REPORT
from aggravation_env.formats.tensor_file import Tensors
from aggravation_env.util.files import parse_json, read_text, require_version, write_atomically

from ..config.schema import Config

Metrics = dict[str, Any]

FORMAT = 1
CONFIG, ABOUT, METRICS = "config.toml", "run.json", "metrics.csv"
_PACKAGES = ("aggravation-env", "numpy", "numba", "gymnasium", "torch", "stable-baselines3", "sb3-contrib")
_START_ANEW = "Start a new run from what is left, with --set start_from=CHECKPOINT."
FINALISTS = 3
# What the names of the tensors in `latest.safetensors` begin with.
GAMES, OPTIMIZER, POOL, _FINALIST = (f"{RESUME}{name}." for name in ("games", "optimizer", "pool", "finalist"))


def with_prefix(prefix: str, tensors: Mapping[str, Any]) -> Tensors:
    return {prefix + name: np.asarray(tensor) for name, tensor in tensors.items()}


def part(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def numbered_parts(prefix: str, tensors: Tensors) -> dict[int, Tensors]:
    numbers = {int(name.partition(".")[0]) for name in part(prefix, tensors)}
    return {number: part(f"{prefix}{number}.", tensors) for number in sorted(numbers)}


@dataclasses.dataclass
class RunState:
    """What a run has found so far. `latest.safetensors` holds it beside the weights."""

    history: list[Metrics] = dataclasses.field(default_factory=list)  # a row for each checkpoint
    updates: list[Metrics] = dataclasses.field(default_factory=list)  # a row for each update that was logged
    seconds: float = 0.0
    finalists: dict[int, Checkpoint] = dataclasses.field(default_factory=dict)  # by their steps
    playoff: Metrics | None = None  # the last one: after how many "steps" it was held, and its "winner"
    renewed_at: int | None = None  # the steps at which the opponent "self" was last renewed

    def contenders(self) -> list[int]:
        """The steps of the checkpoints that did best in validation, best first. Those that lost a playoff are out."""
        decided, winner = (self.playoff["steps"], self.playoff["winner"]) if self.playoff else (-1, -1)
        rows = [row for row in self.history if row["steps"] > decided or row["steps"] == winner]
        return [row["steps"] for row in sorted(rows, key=lambda row: (row["win_rate"], row["steps"]), reverse=True)]

    def offer(self, checkpoint: Checkpoint) -> None:
        """Keep the best three, and always the last playoff's winner, which only another playoff can put out."""
        offered = self.finalists | {checkpoint.steps: checkpoint}
        ranked = [steps for steps in self.contenders() if steps in offered]
        winner = self.playoff and self.playoff["winner"]
        self.finalists = {
            steps: offered[steps] for rank, steps in enumerate(ranked) if rank < FINALISTS or steps == winner
        }

    def decide(self, winner: Checkpoint) -> None:
        self.playoff = {"steps": self.history[-1]["steps"], "winner": winner.steps}
        self.finalists = {winner.steps: winner}

    def is_decided_at(self, steps: int) -> bool:
        return self.playoff is not None and self.playoff["steps"] == steps

    @property
    def best(self) -> Checkpoint:
        return next(iter(self.finalists.values()))

    def stored_in(self, checkpoint: Checkpoint, learner_state: Tensors, players: Metrics) -> Checkpoint:
        tensors = checkpoint.tensors | learner_state
        for steps, finalist in self.finalists.items():
            tensors |= with_prefix(f"{_FINALIST}{steps}.", finalist.tensors)
        resume = {"history": self.history, "updates": self.updates, "seconds": self.seconds, "playoff": self.playoff}
        resume |= {"renewed_at": self.renewed_at}
        return dataclasses.replace(checkpoint, tensors=tensors, resume=resume | {"players": players})

    @classmethod
    def of(cls, latest: Checkpoint) -> RunState:
        """A checkpoint of format 1 has only the history and the seconds."""
        resume = latest.resume or {}
        state = cls(resume["history"], resume.get("updates", []), resume["seconds"], playoff=resume.get("playoff"))
        # A run that does not say renewed its pool at each checkpoint.
        state.renewed_at = resume.get("renewed_at", state.history[-1]["steps"] if state.history else None)
        for steps, tensors in numbered_parts(_FINALIST, latest.tensors).items():
            state.offer(dataclasses.replace(latest, tensors=tensors, steps=steps, resume=None))
        return state


def read_versioned(path: Path, what: str, newest: int) -> dict[str, Any]:
    try:
        content = parse_json(read_text(path, what, 64 << 20))
        require_version(content.get("format") if isinstance(content, dict) else None, newest)
    except InputError as error:
        raise InputError(f"Cannot use {path}: {str(error).rstrip('.')}.") from None
    return content


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=2) + "\n")


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    def is_run(self) -> bool:
        return any((self.path / name).is_file() for name in (CONFIG, ABOUT, LATEST))

    def checkpoint_at(self, steps: int) -> Path:
        return self.path / HISTORY / f"step-{steps:012}.safetensors"

    def saved_at(self) -> int:
        """When the run was last saved, in nanoseconds; 0 if it never was."""
        return (self.path / LATEST).stat().st_mtime_ns if (self.path / LATEST).exists() else 0

    def begin(self, config: Config) -> None:
        import tomli_w  # of the [train] extra, without which `train` can still be imported

        if not (self.path / ABOUT).exists():
            versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
            versions = {"python": platform.python_version(), **versions}
            write_json(self.path / ABOUT, {"format": FORMAT, "seed": config.seed, "versions": versions})
        text, path = tomli_w.dumps(config.resolved()).encode(), self.path / CONFIG
        if not path.exists() or path.read_bytes() != text:
            write_atomically(path, text)

    def set_report_aside(self) -> None:
        """For a finished run that is made longer."""
        if report := self.report():
            (self.path / REPORT).replace(self.path / f"report-{report['steps']:012}.json")

    def latest(self) -> Checkpoint | None:
        """The checkpoint to go on from, or None if nothing was trained. It must not be older than the other files."""
        if (self.path / ABOUT).exists():
            read_versioned(self.path / ABOUT, "run", FORMAT)
        kept = sorted(path.name for path in (self.path / HISTORY).glob("step-*.safetensors"))
        if not (self.path / LATEST).exists():
            later = [name for name in (BEST, REPORT, METRICS) if (self.path / name).exists()]
            if later or set(kept) - {self.checkpoint_at(0).name}:
                raise InputError(f"{self.path} has lost its {LATEST}, and would begin again from zero. {_START_ANEW}")
            return None
        latest = load_checkpoint(self.path / LATEST, sys.maxsize)  # several times as large as the network
        if not isinstance(latest.resume, dict):
            raise InputError(f"{self.path / LATEST} holds weights only. {_START_ANEW}")
        best, report = _readable(self.path / BEST), self.report()
        # A run that was killed between two writes has one checkpoint more.
        newer = [name for name in kept if name > self.checkpoint_at(latest.steps).name]
        if len(newer) > 1 or max(best.steps if best else 0, report["steps"] if report else 0) > latest.steps:
            raise InputError(
                f"{self.path / LATEST} is at {latest.steps:,} steps, and other files there are from later. Going on "
                f"would overwrite them. Put the newer {LATEST} back, or copy this one into an empty folder."
            )
        return latest

    def state_of(self, latest: Checkpoint) -> RunState:
        state = RunState.of(latest)
        if not state.finalists:  # in format 1 they are files of their own, and only the report tells of the playoff
            found = [latest.weights_only(), _readable(self.path / BEST)]
            found += [_readable(self.checkpoint_at(steps)) for steps in state.contenders()[:FINALISTS]]
            report, checkpoints = self.report(), list(filter(None, found))
            if report and any(checkpoint.steps == report["best_steps"] for checkpoint in checkpoints):
                state.playoff = {"steps": report["steps"], "winner": report["best_steps"]}
            for checkpoint in checkpoints:
                state.offer(checkpoint)
        return state

    def report(self) -> dict[str, Any] | None:
        """None if it is missing or damaged: it can be made again."""
        with contextlib.suppress(InputError, KeyError, TypeError):
            report = parse_json(read_text(self.path / REPORT, "report", 64 << 20))
            if 0 <= report["best_steps"] <= report["steps"] and report["results"]:
                return report
        return None

    def mark_best(self, best: Checkpoint) -> None:
        there = _readable(self.path / BEST)
        if there is None or (there.steps, _as_bytes(there)) != (best.steps, _as_bytes(best)):
            best.save(self.path / BEST)


def _readable(path: Path) -> Checkpoint | None:
    with contextlib.suppress(InputError):
        return load_checkpoint(path)
    return None


def _as_bytes(checkpoint: Checkpoint) -> dict[str, bytes]:
    return {name: tensor.tobytes() for name, tensor in checkpoint.tensors.items()}
