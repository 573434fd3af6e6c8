"""Several seeds, or a grid of settings: one run each, one after another or on Ray."""

from __future__ import annotations

import itertools
import json
import re
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aggravation_env import InputError
from aggravation_env.common.extras import require_extra
from aggravation_env.common.files import parse_json, read_text, write_atomically

from ..evaluation.statistics import mean_interval
from ..folders import claimed, is_unused
from .config_file import load_config, parse_toml
from .run import Job, require_same_config, train
from .run_folder import CONFIG, REPORT

FORMAT = 1
SUMMARY = "sweep.json"
MAX_RUNS = 1000

Files = dict[str, bytes]


class Run(NamedTuple):
    settings: tuple[str, ...]
    folder: Path
    job: Job


def _choices(axis: str) -> list[str]:
    """ "key=a,b" as ["key=a", "key=b"]. A value may itself be a list."""
    key, equals, text = axis.partition("=")
    if not equals:
        raise InputError(f"--grid takes key=value,value, such as ppo.epochs=1,2, not {axis!r}.")
    try:
        values = [json.dumps(value) for value in parse_toml(f"values = [{text}]")["values"]]
    except (ValueError, TypeError):
        values = text.split(",")
    return [f"{key.strip()}={value.strip()}" for value in dict.fromkeys(values)]


def plan(config: Path, overrides: Sequence[str], seeds: Sequence[int], grid: Sequence[str], out: Path) -> list[Run]:
    """Every run, checked and loaded before the first begins."""
    axes = [*map(_choices, grid), [f"seed={seed}" for seed in dict.fromkeys(seeds)] or [""]]
    cells = list(itertools.islice(itertools.product(*axes), MAX_RUNS + 1))
    if not 0 < len(cells) <= MAX_RUNS:
        raise InputError(f"A sweep has 1 to {MAX_RUNS} runs. Give fewer seeds or values, and at least one of each.")
    runs = []
    for number, (*settings, seed) in enumerate(cells):
        job = Job.load(load_config(config, [*overrides, *settings, *filter(None, [seed])]))
        label = re.sub(r"[^\w.=-]+", "_", "-".join([f"{number // len(axes[-1]):02}", *settings]))[:100]
        runs.append(Run(tuple(settings), out / (label if settings else "") / f"seed-{job.config.seed}", job))
    return runs


def run_sweep(runs: list[Run], out: Path, resume: bool, ray: str | None) -> dict[str, Any]:
    if not is_unused(out) and not (resume and (out / SUMMARY).is_file()):
        raise FileExistsError(
            f"{out} already exists, and a run never overwrites. Add --resume, or choose another --out."
        )
    with claimed(out):
        for run in runs:
            if (run.folder / CONFIG).is_file():
                require_same_config(run.job.config, load_config(run.folder / CONFIG), run.folder)
        if not (out / SUMMARY).exists():
            write_atomically(out / SUMMARY, json.dumps({"format": FORMAT, "settings": []}))
        unfinished = [run for run in runs if not (run.folder / REPORT).is_file()]
        if ray:
            _train_on_ray(unfinished, ray)
        else:
            for run in unfinished:
                train(run.job, run.folder, resume=resume)
        summary = {"format": FORMAT, "run": str(out), "settings": list(_summarise(runs))}
        write_atomically(out / SUMMARY, json.dumps(summary, indent=2) + "\n")
    return summary


def _files_in(folder: Path) -> Files:
    paths = (path for path in sorted(folder.rglob("[!.]*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _write_files(folder: Path, files: Files) -> None:
    for name in sorted(files, key=lambda name: (name == REPORT, name != CONFIG)):  # the report marks a whole run
        write_atomically(folder / name, files[name])


def _train_elsewhere(runs: list[Run], task: tuple[int, Files]) -> Files:
    run = runs[task[0]]
    with tempfile.TemporaryDirectory() as scratch:
        _write_files(Path(scratch), task[1])
        train(run.job, Path(scratch), resume=True, progress=False, name=str(run.folder))
        return _files_in(Path(scratch))


def _train_on_ray(runs: list[Run], address: str) -> None:
    require_extra("ray", "Running on Ray", "ray")
    from ..ray_workers import ray_workers

    with ray_workers(address) as workers:
        tasks = ((index, _files_in(run.folder)) for index, run in enumerate(runs))
        cores = max((run.job.config.threads for run in runs), default=1)
        for files, run in zip(workers.map(_train_elsewhere, runs, tasks, cores), runs, strict=True):
            _write_files(run.folder, files)


def _summarise(runs: list[Run]) -> Iterator[dict[str, Any]]:
    for settings, group in itertools.groupby(runs, lambda run: run.settings):
        seeds = list(group)
        reports = [parse_json(read_text(run.folder / REPORT, "report", 64 << 20))["results"] for run in seeds]
        results = []
        for rows in zip(*reports, strict=True):
            rates = [row["win_rate"] for row in rows]
            about = {"opponent": rows[0]["opponents"][0], "games": rows[0]["games"], "win_rates": rates}
            results.append({**about, "mean": statistics.fmean(rates), "interval": mean_interval(rates)})
        yield {"set": list(settings), "runs": [str(run.folder) for run in seeds], "results": results}
