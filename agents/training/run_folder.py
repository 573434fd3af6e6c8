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
from pathlib import Path
from typing import Any

from aggravation_env import InputError
from aggravation_env.common.checkpoint import BEST, HISTORY, LATEST, REPORT, Checkpoint, load_checkpoint
from aggravation_env.common.files import parse_json, read_text, require_version, write_atomically

from .config import Config
from .run_state import FINALISTS, RunState

FORMAT = 1
CONFIG, ABOUT = "config.toml", "run.json"
METRICS, UPDATES, CURVE, TENSORBOARD = "metrics.csv", "updates.csv", "curve.png", "tensorboard"
_PACKAGES = ("aggravation-env", "numpy", "numba", "gymnasium", "torch", "stable-baselines3", "sb3-contrib")
_START_ANEW = "Start a new run from what is left, with --set start_from=CHECKPOINT."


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
            about = {
                "format": FORMAT,
                "seed": config.seed,
                "versions": {"python": platform.python_version(), **versions},
            }
            write_json(self.path / ABOUT, about)
        text, path = tomli_w.dumps(config.resolved()).encode(), self.path / CONFIG
        if not path.exists() or path.read_bytes() != text:
            write_atomically(path, text)

    def set_report_aside(self) -> None:
        """It is about an end that is no longer the run's."""
        if report := self.report():
            (self.path / REPORT).replace(self.path / f"report-{report['steps']:012}.json")

    def latest(self) -> Checkpoint | None:
        """The checkpoint to go on from; None if nothing has been trained. It refuses to go back behind another file."""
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
        best, report = self._readable(self.path / BEST), self.report()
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
            found = [latest.weights_only(), self._readable(self.path / BEST)]
            found += [self._readable(self.checkpoint_at(steps)) for steps in state.contenders()[:FINALISTS]]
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
        there = self._readable(self.path / BEST)
        if there is None or (there.steps, _as_bytes(there)) != (best.steps, _as_bytes(best)):
            best.save(self.path / BEST)

    @staticmethod
    def _readable(path: Path) -> Checkpoint | None:
        with contextlib.suppress(InputError):
            return load_checkpoint(path)
        return None


def _as_bytes(checkpoint: Checkpoint) -> dict[str, bytes]:
    return {name: tensor.tobytes() for name, tensor in checkpoint.tensors.items()}
