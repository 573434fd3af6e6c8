import itertools
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .options import Json, Ray, count
from .output import only_results_on_stdout, print_json, print_table, print_win_rates, rate


def train(
    config: Annotated[str, Argument(help="A TOML file or a shipped config; with --resume, also a run folder.")] = "",
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting.")] = None,
    out: Annotated[Path | None, Option(help="The run folder; by default a new one under runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the run's latest checkpoint.")] = False,
    seeds: Annotated[str | None, Option(metavar="A,B,...", help="One run for each of these seeds.")] = None,
    grid: Annotated[list[str] | None, Option(metavar="KEY=A,B,...", help="One run for each value.")] = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Train an agent, and report its win rates on fresh seeds."""
    from aggravation_env.common.extras import require_extra

    require_extra("train", "Training", "torch", "sb3_contrib", "pydantic", "tensorboard", "tomli_w", "matplotlib")
    from ..training.config_file import load_config

    is_sweep = bool(seeds or grid or ray)
    path, folder = _locate(config, out, resume)
    resolved = load_config(path, settings or [])  # before torch is imported, so that a mistake is told at once
    if (unused := "td" if resolved.algorithm == "ppo" else "ppo") in resolved.model_fields_set:
        print(f'Warning: [{unused}] has no effect, since algorithm = "{resolved.algorithm}".', file=sys.stderr)
    from ..training.run import Job, Stopped
    from ..training.run import train as run_training
    from ..training.sweep import plan, run_sweep

    try:
        with only_results_on_stdout():
            if is_sweep:
                numbers = [count(seed) for seed in seeds.split(",")] if seeds else []
                report = run_sweep(plan(path, settings or [], numbers, grid or [], folder), folder, resume, ray)
            else:
                started = resume and (folder / "latest.safetensors").is_file()
                print(f"Training in {folder}")
                report = run_training(Job.load(resolved, started=started), folder, resume=resume)
    except Stopped as stop:
        print(
            f"{stop}\nFor the whole sweep, repeat its command with --resume." if is_sweep else stop,
            file=sys.stderr,
        )
        raise typer.Exit(stop.exit_code) from None
    if as_json:
        print_json(report)
    elif is_sweep:
        _print_sweep(report)
    else:
        print(f"{folder}: the best checkpoint, step {report['best_steps']:,} of {report['steps']:,}, on fresh seeds\n")
        print_win_rates(report["results"])


def _locate(config: str, out: Path | None, resume: bool) -> tuple[Path, Path]:
    """The config file and the run folder."""
    from aggravation_env import InputError

    from ..folders import is_unused, numbered
    from ..training.config_file import find_config

    run = Path(config) if config and Path(config).is_dir() else out if not config else None
    if resume and run:
        if not (run / "config.toml").is_file() or out not in (None, run):
            raise InputError(
                f"{run} is not the run folder to resume. Name one, or repeat the run's command with --resume."
            )
        return run / "config.toml", run
    if not config:
        raise InputError("Name a config, such as: aggravation train quick")
    if run and (run / "config.toml").is_file():
        raise InputError(f"{run} is a run folder. Add --resume to go on with it.")
    path = find_config(config)
    if out:
        return path, out.expanduser()
    used = list(itertools.takewhile(lambda folder: not is_unused(folder), numbered(path.stem)))
    if resume and not used:
        raise InputError(f"There is no run of {path.stem} under runs/ to resume. Name its folder.")
    return path, used[-1] if resume else next(folder for folder in numbered(path.stem) if is_unused(folder))


def _print_sweep(summary: dict[str, Any]) -> None:
    print(f"{summary['run']}: each run's best checkpoint on fresh seeds.\n")
    print_table(
        ["settings", "against", "seeds", "games each", "mean win rate (95% over seeds)"],
        (
            [
                " ".join(cell["set"]) or "-",
                row["opponent"],
                len(cell["runs"]),
                f"{row['games']:,}",
                rate(row["mean"], row["interval"]),
            ]
            for cell in summary["settings"]
            for row in cell["results"]
        ),
    )
