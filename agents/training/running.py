"""Train some runs to their end: here one after another, or side by side on Ray."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aggravation_env.formats.runs import BEST, HISTORY, LATEST, REPORT
from aggravation_env.util.files import write_atomically
from aggravation_env.util.imports import require_extra

from ..workers import ray_workers
from .job import Job, gpus_on_ray, require_device
from .learner import Learner, own_torch_state
from .logs import SideFiles
from .loop import Trainer
from .resuming import Saved, claimed_as_found
from .run_folder import CONFIG, Metrics

Files = dict[str, bytes]
Start = tuple[Job, Saved | None, Path]  # a run's job, what its folder held, and that folder


class Outcome(NamedTuple):
    report: dict[str, Any]
    history: list[Metrics]
    opponent: str  # of its learning curve


def train_runs(starts: Sequence[Start], ray: bool | str, progress: bool = True) -> list[Outcome]:
    if not ray:
        return [_train(*start, progress) for start in starts]
    require_extra("ray", "Running on Ray", "ray")
    return list(_train_on_ray(starts, None if ray is True else ray, progress))


def _train(job: Job, saved: Saved | None, path: Path, progress: bool, name: Path | None = None) -> Outcome:
    with own_torch_state(job.config):
        run = Trainer(Learner(job, saved.latest if saved else None), path, saved, name).run(None, progress)
    assert run.report is not None
    return Outcome(run.report, run.metrics, job.judge.name)


def _train_on_ray(starts: Sequence[Start], address: str | None, progress: bool) -> Iterator[Outcome]:
    """Each run's files travel to a worker and back, so the nodes need no common disk."""
    jobs = [job for job, _, _ in starts]
    cores, gpus = max(job.config.threads for job in jobs), max(gpus_on_ray(job.config.device) for job in jobs)
    # A finished run is read here, unless that takes a GPU.
    sent = [bool(gpus) or not (saved and saved.is_finished(job.config)) for job, saved, _ in starts]
    with ray_workers(address) as workers:
        tasks = ((index, path, _files_in(path)) for index, (_, _, path) in enumerate(starts) if sent[index])
        results = workers.map(_train_elsewhere, jobs, tasks, cores, gpus)
        for (job, saved, path), is_sent in zip(starts, sent, strict=True):
            if not is_sent:
                yield _train(job, saved, path, progress)
                continue
            outcome, files = next(results)
            with claimed_as_found(path, saved):
                _write_files(path, files)
            yield outcome


def _train_elsewhere(jobs: list[Job], task: tuple[int, Path, Files]) -> tuple[Outcome, Files]:
    index, name, files = task
    require_device(jobs[index].config.device)
    with tempfile.TemporaryDirectory() as scratch:
        _write_files(path := Path(scratch), files)
        return _train(jobs[index], Saved.read(path), path, False, name), _files_in(path)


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
