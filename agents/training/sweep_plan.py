"""Which runs a sweep has, and how far each of them has come. Nothing here changes a file."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from aggravation_env import InputError
from aggravation_env.common.checkpoint import SWEEP, Checkpoint, runs_of_sweep

from ..folders import newest_numbered
from .config import Config
from .config_checks import config_from
from .config_file import read_settings
from .grid import Cell
from .job import Job
from .players import in_first_folder
from .resuming import OtherSettingsError, Saved, first_that_fits
from .run import require_unused
from .run_folder import RunFolder, read_versioned

FORMAT = 1


class Planned(NamedTuple):
    settings: tuple[str, ...]
    folder: Path  # within the sweep's
    config: Config
    saved: Saved | None


def plan_runs(path: Path, cells: list[Cell], resumed: Path | None) -> list[Planned]:
    settings, runs = read_settings(path), []
    for cell in cells:
        config = config_from(settings, path, cell.overrides)
        folder, saved = cell.folder / f"seed-{config.seed}", None
        if resumed and RunFolder(resumed / folder).is_run():
            saved = Saved.read(resumed / folder)
            config = saved.same_experiment(config)
        elif resumed:
            require_unused(resumed / folder)
        runs.append(Planned(cell.settings, folder, config, saved))
    # Runs that are added to a sweep must mean by their settings what its first ones did.
    first = min(run.config.format for run in runs)
    return [run if run.saved else run._replace(config=run.config.in_format(first)) for run in runs]


def sweep_to_resume(
    name: str, editions: list[Path], cells_in: Callable[[Path], list[Cell]], out: Path | None
) -> tuple[Path, list[Planned]]:
    folders = [folder for folder in ([out] if out else newest_numbered(name)) if (folder / SWEEP).is_file()]
    if not folders:
        where = f"in {out}" if out else f"of {name} under runs/"
        raise InputError(f"There is no sweep to resume {where}. Check --out, or leave --resume out to begin a new one.")

    def attempt(folder: Path, edition: Path) -> tuple[Path, list[Planned]]:
        read_versioned(folder / SWEEP, "sweep", FORMAT)
        runs = plan_runs(edition, cells_in(folder), folder)
        if _left_out(folder, runs) and not any(run.saved for run in runs):
            raise OtherSettingsError(
                f"{folder} has none of these runs: it was begun with other --seeds or another --grid. Repeat its "
                "own, with the grid's values in the same order, or begin a new sweep."
            )
        return folder, runs

    def has_work(found: tuple[Path, list[Planned]]) -> bool:
        return not all(run.saved and run.saved.is_finished(run.config) for run in found[1])

    attempts = (functools.partial(attempt, folder, edition) for folder in folders for edition in editions)
    folder, runs = first_that_fits(attempts, has_work)
    if left_out := _left_out(folder, runs):
        warnings.warn(
            f"The summary will leave out what this command does not name: {', '.join(left_out)}.", stacklevel=2
        )
    return folder, runs


def _run_folders(folder: Path) -> set[Path]:
    return {run.relative_to(folder) for run in runs_of_sweep(folder)}


def with_begun(seeds: Sequence[int], folder: Path) -> list[int]:
    """A seed that has been begun stays in the sweep."""
    begun = {int(path.name.removeprefix("seed-")) for path in _run_folders(folder)} if seeds else set()
    return [*sorted(begun - set(seeds)), *seeds]


def _left_out(folder: Path, runs: list[Planned]) -> list[str]:
    return sorted(map(str, _run_folders(folder) - {run.folder for run in runs}))


def jobs_of(runs: list[Planned], on_ray: bool) -> list[Job]:
    """The runs that have not begun find their files where the others did."""
    latest = [run.saved.latest if run.saved else None for run in runs]
    folder = next(filter(None, map(Job.first_folder, latest)), os.getcwd())
    return [_job(run, saved, folder, on_ray) for run, saved in zip(runs, latest, strict=True)]


def _job(run: Planned, latest: Checkpoint | None, folder: str, on_ray: bool) -> Job:
    load = functools.partial(Job.load, run.config, latest, on_ray)
    try:
        return load() if latest else in_first_folder(folder, load)
    except InputError as error:
        if not run.settings:
            raise
        raise InputError(f"With {' and '.join(run.settings)}: {error}") from error
