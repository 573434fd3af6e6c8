"""Several seeds, or a grid of settings: one run each, one after another or on Ray."""

from __future__ import annotations

import functools
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aggravation_env import InputError
from aggravation_env.common.checkpoint import BEST, HISTORY, LATEST, REPORT, SWEEP, Checkpoint, runs_of_sweep
from aggravation_env.common.extras import require_extra
from aggravation_env.common.files import user_path, write_atomically

from ..folders import claimed, new_numbered, newest_numbered
from .config import Config
from .config_file import config_from, editions_of, find_config, overrides_from, read_settings
from .grid import Cell, cells_of
from .job import Job
from .players import in_first_folder
from .resuming import OtherSettingsError, Saved, first_that_fits
from .run import claimed_as_found, require_unused, run_job
from .run_folder import CONFIG, RunFolder, read_versioned, write_json
from .side_files import SideFiles
from .sweep_summary import Outcome, Outcomes, summarise, write_curves

FORMAT = 1

Files = dict[str, bytes]


class Planned(NamedTuple):
    settings: tuple[str, ...]
    folder: Path  # within the sweep's
    config: Config
    saved: Saved | None


def sweep(
    config: str,
    settings: Sequence[str],
    seeds: Sequence[int],
    grid: Sequence[str],
    out: Path | None,
    resume: bool,
    ray: str | None,
) -> dict[str, Any]:
    """Every run is checked and loaded before the first begins. Returns the summary."""
    if not config or (user_path(config) / SWEEP).is_file():
        raise InputError("A sweep needs its config, also to go on: repeat its command with --resume.")
    path, cells_for = find_config(config), functools.partial(cells_of, grid, overrides=overrides_from(settings))
    cells = cells_for(seeds)
    editions = editions_of(path, cells[0].overrides)
    if ray:
        require_extra("ray", "Running on Ray", "ray")
    if resume:
        out, runs = _sweep_to_resume(path.stem, editions, lambda begun: cells_for(_with_begun(seeds, begun)), out)
    else:
        require_unused(out, "Add --resume, or choose")
        runs = _plan(editions[0], cells, None)
    jobs, out = _jobs(runs), out or new_numbered(path.stem)
    with claimed(out):
        if not resume:
            require_unused(out, "Add --resume, or choose")
            write_json(out / SWEEP, {"format": FORMAT, "settings": []})
        found = _train_on_ray(runs, jobs, out, ray) if ray else _train_here(runs, jobs, out)
        outcomes: Outcomes = {}
        for run, outcome in zip(runs, found, strict=True):
            outcomes.setdefault(run.settings, []).append(outcome)
        summary = {"format": FORMAT, "run": str(out), "settings": list(summarise(outcomes))}
        write_curves(outcomes, out)
        with SideFiles().writing(out / SWEEP):
            write_json(out / SWEEP, summary)
    return summary


def _plan(path: Path, cells: list[Cell], resumed: Path | None) -> list[Planned]:
    settings, runs = read_settings(path), []
    for cell in cells:
        config = config_from(settings, path, cell.overrides)
        folder, saved = cell.folder / f"seed-{config.seed}", None
        if resumed and RunFolder(resumed / folder).is_run():
            saved = Saved.read(resumed / folder)
            saved.same_experiment(config)
        elif resumed:
            require_unused(resumed / folder)
        runs.append(Planned(cell.settings, folder, config, saved))
    return runs


def _sweep_to_resume(
    name: str, editions: list[Path], cells_in: Callable[[Path], list[Cell]], out: Path | None
) -> tuple[Path, list[Planned]]:
    folders = [folder for folder in ([out] if out else newest_numbered(name)) if (folder / SWEEP).is_file()]
    if not folders:
        where = f"in {out}" if out else f"of {name} under runs/"
        raise InputError(f"There is no sweep to resume {where}. Check --out, or leave --resume out to begin a new one.")

    def attempt(folder: Path, edition: Path) -> tuple[Path, list[Planned]]:
        read_versioned(folder / SWEEP, "sweep", FORMAT)
        runs = _plan(edition, cells_in(folder), folder)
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


def _with_begun(seeds: Sequence[int], folder: Path) -> list[int]:
    """A seed that has been begun stays in the sweep."""
    begun = {int(path.name.removeprefix("seed-")) for path in _run_folders(folder)} if seeds else set()
    return [*sorted(begun - set(seeds)), *seeds]


def _left_out(folder: Path, runs: list[Planned]) -> list[str]:
    return sorted(map(str, _run_folders(folder) - {run.folder for run in runs}))


def _jobs(runs: list[Planned]) -> list[Job]:
    """The runs that have not begun find their files where the others did."""
    latest = [run.saved.latest if run.saved else None for run in runs]
    folder = next(filter(None, map(Job.first_folder, latest)), os.getcwd())
    return [_job(run, saved, folder) for run, saved in zip(runs, latest, strict=True)]


def _job(run: Planned, latest: Checkpoint | None, folder: str) -> Job:
    try:
        return Job.load(run.config, latest) if latest else in_first_folder(folder, lambda: Job.load(run.config))
    except InputError as error:
        if not run.settings:
            raise
        raise InputError(f"With {' and '.join(run.settings)}: {error}") from error


def _train_one(job: Job, saved: Saved | None, where: Path, name: Path, progress: bool) -> Outcome:
    run = run_job(job, saved, where, name=name, progress=progress)
    assert run.report is not None
    return Outcome(run.report, run.metrics, job.players.validation.name)


def _train_here(runs: list[Planned], jobs: list[Job], out: Path) -> Iterator[Outcome]:
    for run, job in zip(runs, jobs, strict=True):
        yield _train_one(job, run.saved, out / run.folder, out / run.folder, True)


def _train_elsewhere(jobs: list[Job], task: tuple[int, Path, Files]) -> tuple[Outcome, Files]:
    index, name, files = task
    with tempfile.TemporaryDirectory() as scratch:
        _write_files(Path(scratch), files)
        outcome = _train_one(jobs[index], Saved.read(Path(scratch)), Path(scratch), name, False)
        return outcome, _files_in(Path(scratch))


def _train_on_ray(runs: list[Planned], jobs: list[Job], out: Path, address: str) -> Iterator[Outcome]:
    from ..ray_workers import ray_workers

    finished = [bool(run.saved and run.saved.is_finished(run.config)) for run in runs]
    with ray_workers(address) as workers:
        folders = [(index, out / run.folder) for index, run in enumerate(runs) if not finished[index]]
        tasks = ((index, folder, _files_in(folder)) for index, folder in folders)
        results = workers.map(_train_elsewhere, jobs, tasks, max(run.config.threads for run in runs))
        for run, job, is_finished in zip(runs, jobs, finished, strict=True):
            if is_finished:
                yield from _train_here([run], [job], out)
                continue
            outcome, files = next(results)
            with claimed_as_found(out / run.folder, run.saved):
                _write_files(out / run.folder, files)
            yield outcome


def _files_in(folder: Path) -> Files:
    paths = (path for path in sorted(folder.rglob("[!.]*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _write_files(folder: Path, files: Files) -> None:
    """In an order that leaves a run that can be resumed, wherever it is cut off."""
    side_files = SideFiles()
    for name in sorted(files, key=lambda name: (name != LATEST, name == REPORT)):
        if name in (LATEST, BEST, CONFIG) or name.startswith(HISTORY):
            write_atomically(folder / name, files[name])
            continue
        with side_files.writing(folder / name):
            if not (folder / name).exists() or (folder / name).read_bytes() != files[name]:  # TensorBoard may read it
                write_atomically(folder / name, files[name])
