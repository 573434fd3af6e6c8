"""Words with a built-in meaning that are also the name of a user's file or run."""

from __future__ import annotations

import contextlib
import os
import warnings
from pathlib import Path
from typing import NamedTuple

from ..util.checks import InputError
from ..util.files import parse_json
from .checkpoint import (
    Checkpoint,
)
from .tensor_file import CHECKPOINT, stated_in

BEST, LATEST, HISTORY, REPORT = "best.safetensors", "latest.safetensors", "checkpoints", "report.json"  # of a run
SWEEP = "sweep.json"


def checkpoint_in(path: Path) -> Path:
    """The file that `path` stands for: itself, or a run folder's best checkpoint."""
    if not path.is_dir():
        return path
    for name in (BEST, LATEST):
        if (path / name).is_file():
            return path / name
    raise InputError(f"{path} has no {BEST} or {LATEST}. Name a run folder of `aggravation train`, or a file.")


class Unfinished(NamedTuple):
    """How far a run got that was cut off, or is still under way."""

    steps: int
    planned_steps: int

    @property
    def note(self) -> str:
        if self.steps >= self.planned_steps:
            return f"Its run is not finished: after all {self.steps:,} steps, it has yet to choose its best checkpoint."
        return f"Its run is not finished: it has done {self.steps:,} of {self.planned_steps:,} steps."


def unfinished_run(path: Path, checkpoint: Checkpoint) -> Unfinished | None:
    """For a run's latest or best checkpoint, read from `path`. Any other is of the step that it was asked for."""
    with contextlib.suppress(OSError, InputError, KeyError, TypeError):  # nothing tells how the run went
        if checkpoint.resume:
            found, has_ended = Unfinished(checkpoint.steps, checkpoint.config["steps"]), True
        elif path.name == BEST:
            latest = parse_json(stated_in(path.with_name(LATEST), CHECKPOINT) or "")
            found, playoff = Unfinished(latest["steps"], latest["config"]["steps"]), latest["resume"].get("playoff")
            has_ended = path.with_name(REPORT).exists() or bool(playoff and playoff["steps"] == found.steps)
        else:
            return None
        return None if found.steps >= found.planned_steps and has_ended else found
    return None


def runs_of_sweep(folder: Path) -> list[Path]:
    """The run folders of a sweep, or of one setting of its grid, by setting and by seed. Empty for other paths."""
    patterns = ("seed-*/", "*/seed-*/") if (folder / SWEEP).is_file() else ("seed-*/",)
    found = [run for pattern in patterns for run in folder.glob(pattern) if run.name[5:].isdecimal()]
    return [] if (folder / LATEST).is_file() else sorted(found, key=lambda run: (run.parent, int(run.name[5:])))


def _clashing(word: str) -> str | None:
    """What of that name could be a player: a "file", a "folder", or nothing."""
    if os.path.isfile(word):
        return "file"
    is_run = any(os.path.isfile(os.path.join(word, name)) for name in (BEST, LATEST))
    return "folder" if is_run or runs_of_sweep(Path(word)) else None


def warn_if_hidden(word: str, meaning: str) -> None:
    """For a word that is taken in its built-in `meaning`, although a run or a file may have the same name."""
    if kind := _clashing(word):
        warnings.warn(
            f"{word} means {meaning} here, and not the {kind} of that name. For that, write ./{word}", stacklevel=2
        )
