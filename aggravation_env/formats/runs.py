"""Run folders and sweep folders, as far as loading a player needs them. The trainer writes them."""

from __future__ import annotations

import contextlib
import os
import warnings
from pathlib import Path
from typing import NamedTuple

from ..util.checks import InputError
from ..util.files import parse_json
from .checkpoint import Checkpoint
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
    """How far the run got, if `checkpoint`, read from `path`, is the latest or best of one that has not ended."""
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


def checkpoints_of(run: Path) -> dict[int, Path]:
    """The checkpoints that a run has kept, by their steps and in their order. Empty for other paths."""
    files = (run / HISTORY).glob("step-*.safetensors")
    return dict(sorted((int(file.stem[5:]), file) for file in files if file.stem[5:].isdecimal()))


def runs_of_sweep(folder: Path) -> list[Path]:
    """The run folders of a sweep, or of one setting of its grid, by setting and by seed. Empty for other paths."""
    patterns = ("seed-*/", "*/seed-*/") if (folder / SWEEP).is_file() else ("seed-*/",)
    found = [run for pattern in patterns for run in folder.glob(pattern) if run.name[5:].isdecimal()]
    return [] if (folder / LATEST).is_file() else sorted(found, key=lambda run: (run.parent, int(run.name[5:])))


def warn_if_hidden(word: str, meaning: str) -> None:
    """Warn if a word that is taken in its built-in `meaning` is also the name of a file or a run."""
    is_run = any(os.path.isfile(os.path.join(word, name)) for name in (BEST, LATEST)) or runs_of_sweep(Path(word))
    if is_run or os.path.isfile(word):
        kind = "folder" if is_run else "file"
        warnings.warn(
            f"{word} means {meaning} here, and not the {kind} of that name. For that, write ./{word}", stacklevel=2
        )
