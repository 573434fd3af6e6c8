"""The cells of a sweep, from `--grid` and `--seeds`.

Which runs a sweep has, and how far each of them has come. Nothing here changes a file.

What a sweep found: win rates and learning curves, each as a mean over seeds.

Several seeds, or a grid of settings: one run each, one after another or on Ray.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
import re
import statistics
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aggravation_env import InputError
from aggravation_env.formats.checkpoint import Checkpoint
from aggravation_env.formats.runs import BEST, HISTORY, LATEST, REPORT, SWEEP, runs_of_sweep
from aggravation_env.util.files import user_path, write_atomically
from aggravation_env.util.imports import require_extra

from ..config.reading import (
    Override,
    config_from,
    editions_of,
    find_config,
    overrides_from,
    parse_toml,
    parse_value,
    read_settings,
    split_values,
)
from ..config.schema import Config
from ..config.sections import plain_key
from ..evaluation.statistics import mean_interval
from ..folders import claimed, new_numbered, newest_numbered
from ..plots import plot_merged_curves
from ..text import to_csv
from .job import Job, gpus_on_ray, in_first_folder, require_device
from .resuming import OtherSettingsError, Saved, first_that_fits
from .run import claimed_as_found, require_unused, run_job
from .run_folder import CONFIG, Metrics, RunFolder, SideFiles, read_versioned, write_json

MAX_RUNS = 1000


class Cell(NamedTuple):
    settings: tuple[str, ...]  # "key=value", as the summary shows them
    folder: Path  # within the sweep's; each seed has a folder in it
    overrides: list[Override]


def _choices(axis: str) -> dict[str, Override]:
    """From "key=a,b". Stored sweeps have the labels in their folders' names, so those cannot change."""
    key, equals, text = axis.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--grid takes key=value,value, such as ppo.epochs=1,2, not {axis!r}.")
    texts = split_values(text)
    try:
        values = parse_toml(f"values = [{text}]")["values"]
        labels = [typed if "{" in typed else json.dumps(value) for typed, value in zip(texts, values, strict=True)]
    except (ValueError, TypeError):
        values, labels = [parse_value(typed) for typed in texts], texts
    return {f"{key.strip()}={label}": (key, value) for label, value in zip(labels, values, strict=True)}


def cells_of(grid: Sequence[str], seeds: Sequence[int], overrides: list[Override]) -> list[Cell]:
    """One for each run. The seeds of one combination of settings come together."""
    axes = [_choices(axis) for axis in grid]
    varied = [plain_key(axis.partition("=")[0]) for axis in grid] + (["seed"] if seeds else [])
    for key in varied:
        if varied.count(key) > 1:
            raise InputError(f"{key} is varied twice, by --grid or --seeds. List all of its values in one of them.")
        if any(plain_key(fixed) == key for fixed, _ in overrides):
            warnings.warn(f"--set {key} has no effect, since the sweep varies it.", stacklevel=2)
    each_seed = [[("seed", seed)] for seed in dict.fromkeys(seeds)] or [[]]
    combinations = list(itertools.islice(itertools.product(*axes), MAX_RUNS + 1))
    if not 0 < len(combinations) * len(each_seed) <= MAX_RUNS:
        raise InputError(f"A sweep has 1 to {MAX_RUNS} runs. Give fewer seeds or values, and at least one of each.")
    cells = []
    for number, labels in enumerate(combinations):
        folder = re.sub(r"[^\w.=-]+", "_", "-".join([f"{number:02}", *labels]))[:100] if labels else ""
        chosen = [axis[label] for axis, label in zip(axes, labels, strict=True)]
        cells += [Cell(labels, Path(folder), [*overrides, *chosen, *seed]) for seed in each_seed]
    return cells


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


CURVES, PICTURE = "curves.csv", "curves.png"


class Outcome(NamedTuple):
    report: dict[str, Any]
    history: list[Metrics]
    opponent: str  # of its learning curve


Outcomes = dict[tuple[str, ...], list[Outcome]]  # for each combination of settings, those of its seeds


def summarise(outcomes: Outcomes) -> Iterator[dict[str, Any]]:
    for settings, seeds in outcomes.items():
        results = []
        for rows in zip(*(seed.report["results"] for seed in seeds), strict=True):
            result = {"opponent": rows[0]["opponents"][0], "games": rows[0]["games"]}
            for kind in ("", "adjusted_"):
                rates = [row[f"{kind}win_rate"] for row in rows]
                found = {"win_rates": rates, "mean": statistics.fmean(rates), "interval": mean_interval(rates)}
                result |= {kind + key: value for key, value in found.items()}
            results.append(result)
        yield {"set": list(settings), "runs": [seed.report["run"] for seed in seeds], "results": results}


def merged_curves(outcomes: Outcomes) -> Iterator[Metrics]:
    """The luck-adjusted rate at each checkpoint that all seeds have. One seed gives no interval."""
    for settings, seeds in outcomes.items():
        curves = [{row["steps"]: row["win_rate"] for row in seed.history} for seed in seeds]
        for row in seeds[0].history:
            if all(row["steps"] in curve for curve in curves):
                rates = [curve[row["steps"]] for curve in curves]
                low, high = mean_interval(rates) or (None, None)
                about = {"settings": " ".join(settings), "opponent": seeds[0].opponent, "steps": row["steps"]}
                counts = {"seeds": len(seeds), "games": row["games"]}
                yield about | counts | {"win_rate": statistics.fmean(rates), "low": low, "high": high}


def write_curves(outcomes: Outcomes, folder: Path) -> None:
    rows, files = list(merged_curves(outcomes)), SideFiles()
    with files.writing(folder / CURVES):
        write_atomically(folder / CURVES, to_csv(rows))
    with files.writing(folder / PICTURE):
        plot_merged_curves(rows, folder / PICTURE)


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
    from ..workers import ray_workers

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
