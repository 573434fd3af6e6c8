"""Several seeds, or a grid of settings: one run each, one after another or on Ray."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from aggravation_env import InputError
from aggravation_env.common.checkpoint import BEST, HISTORY, LATEST, REPORT, SWEEP
from aggravation_env.common.extras import require_extra
from aggravation_env.common.files import user_path, write_atomically

from ..folders import claimed, new_numbered
from .config_file import editions_of, find_config
from .grid import cells_of
from .job import Job, gpus_on_ray, require_device
from .overrides import overrides_from
from .resuming import Saved
from .run import claimed_as_found, require_unused, run_job
from .run_folder import CONFIG, write_json
from .side_files import SideFiles
from .sweep_plan import FORMAT, Planned, jobs_of, plan_runs, sweep_to_resume, with_begun
from .sweep_summary import Outcome, Outcomes, summarise, write_curves

Files = dict[str, bytes]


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
        out, runs = sweep_to_resume(path.stem, editions, lambda begun: cells_for(with_begun(seeds, begun)), out)
    else:
        require_unused(out, "Add --resume, or choose")
        runs = plan_runs(editions[0], cells, None)
    jobs, out = jobs_of(runs, bool(ray)), out or new_numbered(path.stem)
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


def _train_one(job: Job, saved: Saved | None, where: Path, name: Path, progress: bool) -> Outcome:
    run = run_job(job, saved, where, name=name, progress=progress)
    assert run.report is not None
    return Outcome(run.report, run.metrics, job.players.validation.name)


def _train_here(runs: list[Planned], jobs: list[Job], out: Path) -> Iterator[Outcome]:
    for run, job in zip(runs, jobs, strict=True):
        yield _train_one(job, run.saved, out / run.folder, out / run.folder, True)


def _train_elsewhere(jobs: list[Job], task: tuple[int, Path, Files]) -> tuple[Outcome, Files]:
    index, name, files = task
    require_device(jobs[index].config.device)
    with tempfile.TemporaryDirectory() as scratch:
        _write_files(Path(scratch), files)
        outcome = _train_one(jobs[index], Saved.read(Path(scratch)), Path(scratch), name, False)
        return outcome, _files_in(Path(scratch))


def _train_on_ray(runs: list[Planned], jobs: list[Job], out: Path, address: str) -> Iterator[Outcome]:
    from ..ray_workers import ray_workers

    cores, gpus = max(run.config.threads for run in runs), max(gpus_on_ray(run.config.device) for run in runs)
    # A finished run is read here, unless that takes a GPU.
    finished = [bool(run.saved and run.saved.is_finished(run.config) and not gpus) for run in runs]
    with ray_workers(address) as workers:
        folders = [(index, out / run.folder) for index, run in enumerate(runs) if not finished[index]]
        tasks = ((index, folder, _files_in(folder)) for index, folder in folders)
        results = workers.map(_train_elsewhere, jobs, tasks, cores, gpus)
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
