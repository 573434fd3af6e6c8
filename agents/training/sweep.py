"""Sweeps: one run for each seed and each cell of a grid of settings, trained here or on Ray, and their means."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import statistics
import tomllib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from aggravation_env import InputError
from aggravation_env.formats.runs import SWEEP, runs_of_sweep
from aggravation_env.util.files import write_atomically
from aggravation_env.util.imports import require_extra

from ..config.opponents import LEARNER
from ..config.reading import (
    Override,
    check_changes,
    config_from,
    config_name,
    find_config,
    overridden,
    overrides_from,
    parse_value,
    read_settings,
    split_values,
)
from ..config.schema import Config
from ..config.sections import plain_key
from ..evaluation.several_seeds import side_by_side
from ..evaluation.statistics import mean_interval
from ..folders import claimed, new_numbered
from ..plots import plot_merged_curves
from ..text import seats_label, to_csv
from .job import Job
from .logs import SideFiles
from .resuming import (
    MAY_CHANGE,
    Origin,
    OtherSettingsError,
    Saved,
    named_sweep,
    newest_numbered,
    newest_unfinished,
    require_unused,
)
from .run_folder import CONFIG, Metrics, RunFolder, read_versioned, write_json
from .running import Outcome, train_runs

FORMAT = 1
MAX_RUNS = 1000
PLAN, CURVES, PICTURE = "plan.json", "curves.csv", "curves.png"


class Cell(BaseModel):
    """One combination of the grid's values."""

    labels: tuple[str, ...]  # "key=value", as the summary shows them
    folder: str = Field(pattern=r"^(\w[^/\\:]*)?$")  # within the sweep's; each seed has a folder in it
    settings: dict[str, Any]


class Plan(BaseModel):
    """Which runs a sweep has. It is stored, so that the folder alone is enough to go on."""

    format: int = FORMAT
    seeds: list[int]  # with none, each cell has one run, with the seed of its settings
    cells: list[Cell] = Field(min_length=1)
    working_folder: str = Field(default_factory=os.getcwd)


class Planned(NamedTuple):
    cell: Cell
    folder: Path  # within the sweep's
    config: Config
    saved: Saved | None

    def is_finished(self) -> bool:
        return self.saved is not None and self.saved.is_finished(self.config)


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
    if ray:
        require_extra("ray", "Running on Ray", "ray")
    overrides, name = overrides_from(settings), ""
    if folder := named_sweep(config, out):
        if not resume or grid or (out and out.resolve() != folder.resolve()):
            raise InputError(f"{folder} is a sweep. Go on with it by: aggravation train --resume {folder}")
        out, plan = folder, _stored_plan(folder, seeds, overrides)
        runs = _runs_of(plan, folder, folder)
    else:
        if not config:
            raise InputError("A sweep needs its config, or its folder and --resume.")
        file = find_config(config)
        name, plan = config_name(file), new_plan(read_settings(file), seeds, grid, overrides)
        if resume:
            out, runs = _sweep_to_resume(plan, file, [out] if out else newest_numbered(name))
        else:
            require_unused(out, "Add --resume, or choose")
            runs = _runs_of(plan, file, None)
            changed = [*(key for key, _ in overrides), *(axis.partition("=")[0] for axis in grid)]
            check_changes(changed, [run.config for run in runs])
    if out and (left_out := sorted(map(str, _begun(out) - {run.folder for run in runs}))):
        warnings.warn(f"The summary will leave out what is not named: {', '.join(left_out)}.", stacklevel=2)
    origins = (Origin.of(run.saved.latest) for run in runs if run.saved)
    origin = next(filter(None, origins), Origin(plan.working_folder))
    jobs = [_job(run, origin, bool(ray)) for run in runs]
    out = out or new_numbered(name)
    with claimed(out):
        if not resume:
            require_unused(out, "Add --resume, or choose")
            write_json(out / SWEEP, {"format": FORMAT, "settings": []})
        _write_plan(out, plan, runs, origin)
        starts = [(job, run.saved, out / run.folder) for run, job in zip(runs, jobs, strict=True)]
        return _write_summary(out, runs, train_runs(starts, ray or False))


def new_plan(settings: dict[str, Any], seeds: Sequence[int], grid: Sequence[str], overrides: list[Override]) -> Plan:
    axes = [_choices(axis) for axis in grid]
    varied = [plain_key(axis.partition("=")[0]) for axis in grid] + (["seed"] if seeds else [])
    for key in varied:
        if varied.count(key) > 1:
            raise InputError(f"{key} is varied twice, by --grid or --seeds. List all of its values in one of them.")
        if any(plain_key(fixed) == key for fixed, _ in overrides):
            warnings.warn(f"--set {key} has no effect, since the sweep varies it.", stacklevel=2)
    cells = []
    for number, labels in enumerate(itertools.islice(itertools.product(*axes), MAX_RUNS + 1)):
        folder = re.sub(r"[^\w.=-]+", "_", "-".join([f"{number:02}", *labels]))[:100] if labels else ""
        chosen = [axis[label] for axis, label in zip(axes, labels, strict=True)]
        cells.append(Cell(labels=labels, folder=folder, settings=overridden(settings, [*overrides, *chosen])))
    return Plan(seeds=list(seeds), cells=cells)


def _choices(axis: str) -> dict[str, Override]:
    """The values in "key=a,b", by their labels. Stored sweeps have those in their folders' names, so they stay."""
    key, _, text = axis.partition("=")
    if not key.strip() or not (texts := split_values(text)):
        raise InputError(f"--grid takes key=value,value, such as ppo.epochs=1,2, not {axis!r}.")
    values, labels = [parse_value(typed) for typed in texts], texts
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        as_toml = tomllib.loads(f"values = [{text}]")["values"]
        labels = [typed if "{" in typed else json.dumps(value) for typed, value in zip(texts, as_toml, strict=True)]
    return {f"{key.strip()}={label}": (key, value) for label, value in zip(labels, values, strict=True)}


def _stored_plan(folder: Path, seeds: Sequence[int], overrides: list[Override]) -> Plan:
    """The plan in a sweep's folder, with more seeds and with the changes that a resumed run allows."""
    summary = read_versioned(folder / SWEEP, "sweep", FORMAT)
    if (folder / PLAN).is_file():
        try:
            plan = Plan.model_validate(read_versioned(folder / PLAN, "plan", FORMAT))
        except ValidationError:
            raise InputError(f"{folder / PLAN} is damaged. Repeat the sweep's command with --resume.") from None
    else:
        plan = _plan_of_begun_runs(folder, summary)
    changed = [plain_key(key) for key, _ in overrides]
    if refused := [key for key in changed if key not in MAY_CHANGE or _varies(plan.cells, key)]:
        raise InputError(
            f"{folder} cannot go on with another {refused[0]}. Only {', '.join(MAY_CHANGE)} may change, and only "
            "if the grid does not vary them."
        )
    if seeds and _varies(plan.cells, "seed"):
        raise InputError(f"The grid of {folder} varies the seed. Leave --seeds out.")
    plan.seeds += seeds
    for cell in plan.cells:
        cell.settings = overridden(cell.settings, overrides)
    return plan


def _plan_of_begun_runs(folder: Path, summary: dict[str, Any]) -> Plan:
    """Release 0.1.0 stored no plan. Each run has its settings, and the summary of a finished sweep has the labels."""
    labels = {}
    with contextlib.suppress(LookupError, TypeError):
        labels = {Path(cell["runs"][0]).parent.name: tuple(map(str, cell["set"])) for cell in summary["settings"]}
    cells: dict[str, Cell] = {}
    for run in runs_of_sweep(folder):
        name = "" if run.parent == folder else run.parent.name
        if name not in cells and RunFolder(run).is_run():
            saved = Saved.read(run)
            own = labels.get(name, (name.partition("-")[2],)) if name else ()
            settings = saved.same_experiment(saved.own_config([])).resolved()
            cells[name] = Cell.model_construct(labels=own, folder=name, settings=settings)
    if not cells:
        raise InputError(f"{folder} has begun no run, and does not list them. Repeat its command with --resume.")
    if not labels:
        warnings.warn(
            f"{folder} does not list its runs, so only the seeds and the settings that it has begun go on. Add seeds "
            f"with --seeds. For the rest of a grid, repeat the sweep's command with a run's {CONFIG} as the config.",
            stacklevel=2,
        )
    found = list(cells.values())
    return Plan(seeds=[] if _varies(found, "seed") else _begun_seeds(folder), cells=found)


def _varies(cells: list[Cell], key: str) -> bool:
    return any(re.search(rf"(^|-){key}=", label, re.IGNORECASE) for label in cells[0].labels)


def _write_plan(out: Path, plan: Plan, runs: list[Planned], origin: Origin) -> None:
    """With every setting spelt out, so that it depends on no config file."""
    configs = {run.cell.folder: run.config for run in runs}
    cells = [cell.model_copy(update={"settings": configs[cell.folder].resolved()}) for cell in plan.cells]
    seeds = list(dict.fromkeys(run.config.seed for run in runs)) if plan.seeds else []
    write_json(out / PLAN, Plan(seeds=seeds, cells=cells, working_folder=origin.folder).model_dump())


def _begun(folder: Path) -> set[Path]:
    return {run.relative_to(folder) for run in runs_of_sweep(folder)}


def _begun_seeds(folder: Path) -> list[int]:
    return sorted({int(run.name.removeprefix("seed-")) for run in _begun(folder)})


def _runs_of(plan: Plan, source: object, resumed: Path | None) -> list[Planned]:
    """Each run of the plan, checked against what the folder `resumed` has of it. A seed that was begun stays."""
    kept = [seed for seed in _begun_seeds(resumed) if seed not in plan.seeds] if resumed and plan.seeds else []
    each_seed = [[("seed", seed)] for seed in dict.fromkeys([*kept, *plan.seeds])] or [[]]
    if len(plan.cells) * len(each_seed) > MAX_RUNS:
        raise InputError(f"A sweep has 1 to {MAX_RUNS} runs. Give fewer seeds or values.")
    runs = []
    for cell, seed in itertools.product(plan.cells, each_seed):
        with Origin(plan.working_folder).importing(cell.settings.get("algorithm")):
            config = config_from(overridden(cell.settings, seed), f"{source} or its overrides")
        folder, saved = Path(cell.folder, f"seed-{config.seed}"), None
        if resumed and RunFolder(resumed / folder).is_run():
            saved = Saved.read(resumed / folder)
            config = saved.same_experiment(config, resumed)
        elif resumed:
            require_unused(resumed / folder)
        runs.append(Planned(cell, folder, config, saved))
    # Runs that are added to a sweep must mean by their settings what its first ones did.
    first = min(run.config.format for run in runs)
    return [run if run.saved else run._replace(config=run.config.in_format(first)) for run in runs]


def _sweep_to_resume(plan: Plan, source: object, folders: list[Path]) -> tuple[Path, list[Planned]]:
    """The sweep among `folders` that a repeated command means."""

    def read(folder: Path) -> tuple[Path, list[Planned]]:
        read_versioned(folder / SWEEP, "sweep", FORMAT)
        runs = _runs_of(plan, source, folder)
        if _begun(folder) and not _begun(folder) & {run.folder for run in runs}:
            raise OtherSettingsError(
                f"{folder} has none of these runs: it was begun with other --seeds or another --grid. Begin a new "
                f"sweep, or go on with that one by: aggravation train --resume {folder}"
            )
        return folder, runs

    if not (sweeps := [folder for folder in folders if (folder / SWEEP).is_file()]):
        raise InputError("There is no sweep to resume. Name its folder, or leave --resume out to begin a new one.")
    return newest_unfinished(sweeps, read, lambda found: all(run.is_finished() for run in found[1]))


def _job(run: Planned, origin: Origin, on_ray: bool) -> Job:
    try:
        return Job.load(run.config, run.saved.latest if run.saved else None, origin, on_ray)
    except InputError as error:
        if not run.cell.labels:
            raise
        raise InputError(f"With {' and '.join(run.cell.labels)}: {error}") from error


def _write_summary(out: Path, runs: list[Planned], outcomes: list[Outcome]) -> dict[str, Any]:
    cells, curves = [], list[Metrics]()
    for _, pairs in itertools.groupby(zip(runs, outcomes, strict=True), lambda pair: pair[0].cell.folder):
        (run, *_), seeds = zip(*pairs, strict=True)
        results = [_mean_result(rows) for rows in zip(*(seed.report["results"] for seed in seeds), strict=True)]
        cells.append({"set": list(run.cell.labels), "runs": [seed.report["run"] for seed in seeds], "results": results})
        curves += _mean_curve(" ".join(run.cell.labels), seeds)
    summary, files = {"format": FORMAT, "run": str(out), "settings": cells}, SideFiles()
    with files.writing(out / CURVES):
        write_atomically(out / CURVES, to_csv(curves))
    with files.writing(out / PICTURE):
        plot_merged_curves(curves, out / PICTURE)
    with files.writing(out / SWEEP):
        write_json(out / SWEEP, summary)
    return summary


def _mean_result(rows: Sequence[Metrics]) -> Metrics:
    """From each seed's row of the final report against one opponent."""
    names = [LEARNER if name == rows[0]["player"] else name for name in rows[0]["opponents"]]  # each seed is its own
    result = {"opponent": seats_label(names, LEARNER, rows[0]["rules"].get("teams")), "games": rows[0]["games"]}
    for kind in ("", "adjusted_"):
        rates = [row[f"{kind}win_rate"] for row in rows]
        found = {"win_rates": rates, "mean": statistics.fmean(rates), "interval": mean_interval(rates)}
        result |= {kind + key: value for key, value in found.items()}
    return result


def _mean_curve(label: str, seeds: Sequence[Outcome]) -> Iterator[Metrics]:
    """The luck-adjusted rate at each checkpoint that all seeds have. One seed gives no interval."""
    for steps, rows in side_by_side([{row["steps"]: row for row in seed.history} for seed in seeds]):
        rates = [row["win_rate"] for row in rows]
        low, high = mean_interval(rates) or (None, None)
        about = {"settings": label, "opponent": seeds[0].opponent, "steps": steps}
        about |= {"seeds": len(seeds), "games": rows[0]["games"]}
        yield about | {"win_rate": statistics.fmean(rates), "low": low, "high": high}
