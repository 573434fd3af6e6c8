"""`aggravation train`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ..interrupts import Stopped
from .options import Json, Ray, Settings, count, path_option
from .output import only_results_on_stdout, print_json, print_notes_in, print_table, print_win_rates, rate


def train(
    config: Annotated[str, Argument(help="A TOML file or a shipped config; with --resume, also a folder.")] = "",
    settings: Settings = None,
    out: Annotated[Path | None, path_option("The run folder; by default a new one under runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the run's latest checkpoint.")] = False,
    seeds: Annotated[str | None, Option(metavar="A,B,...", help="One run for each of these seeds.")] = None,
    grid: Annotated[list[str] | None, Option(metavar="KEY=A,B,...", help="One run for each value.")] = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Train an agent, and report its win rates on fresh seeds."""
    from ..training import run
    from ..training.resuming import named_sweep

    is_sweep = seeds is not None or bool(grid or ray or named_sweep(config, out))
    try:
        with only_results_on_stdout():
            if is_sweep:
                run.require_training()
                from ..training.sweep import sweep

                if seeds and (grouped := re.search(r"\d+,0\d+", seeds)):
                    raise typer.BadParameter(f"In --seeds, {grouped[0]} could be one number or two.")
                numbers = [] if seeds is None else [count(seed) for seed in seeds.split(",")]
                report: Any = sweep(config, settings or [], numbers, grid or [], out, resume, ray)
            else:
                report = run.train(config or None, settings=settings, out=out, resume=resume, progress=True).report
    except Stopped as stop:
        print(f"{stop}\nFor the whole sweep, resume its folder." if is_sweep else stop, file=sys.stderr)
        raise typer.Exit(stop.exit_code) from None
    if as_json:
        print_json(report)
    elif is_sweep:
        _print_sweep(report)
    else:
        best = f"step {report['best_steps']:,} of {report['steps']:,}"
        print(f"{report['run']}: the best checkpoint, {best}, on fresh seeds\n")
        print_win_rates(report["results"])
        print_notes_in(seat for result in report["results"] for seat in result.get("settings", ()))


def _print_sweep(summary: dict[str, Any]) -> None:
    print(f"{summary['run']}: each run's best checkpoint on fresh seeds. Intervals are over the runs' seeds.\n")
    print_table(
        ["settings", "against", "seeds", "games each", "mean win rate (95%)", "luck-adjusted (95%)"],
        (
            [
                " ".join(cell["set"]) or "-",
                row["opponent"],
                len(cell["runs"]),
                f"{row['games']:,}",
                rate(row["mean"], row["interval"]),
                rate(row["adjusted_mean"], row["adjusted_interval"]),
            ]
            for cell in summary["settings"]
            for row in cell["results"]
        ),
    )
    print("\nThe learning curves are in curves.csv and curves.png there.")
