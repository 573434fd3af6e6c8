"""A tournament's results as JSON, tables and pictures."""

from __future__ import annotations

import dataclasses
import importlib.util
import json
import sys
from pathlib import Path

from aggravation_env.common.files import write_atomically

from ..csv_text import to_csv
from .stored_matches import RESULTS
from .tournament import Rating, TournamentResult


def write_results(result: TournamentResult, out: Path) -> None:
    results, ratings, cross_table, ratings_picture, strength_picture = (out / name for name in RESULTS)
    write_atomically(results, json.dumps(result.to_dict(), indent=2) + "\n")
    for file, table in ((ratings, result.ratings), (cross_table, result.cross_table)):
        rows = [dataclasses.asdict(row) for row in table]
        for row in rows:
            row["low"], row["high"] = row.pop("interval")
        write_atomically(file, to_csv(rows))
    if importlib.util.find_spec("matplotlib") is None:
        print("No plots: they need the [plot] extra.", file=sys.stderr)
        return
    from ..plots import plot_ratings, plot_strength

    plot_ratings(result.ratings, ratings_picture)
    if runs := _checkpoints_by_run(result):
        plot_strength(runs, strength_picture)


def _checkpoints_by_run(result: TournamentResult) -> dict[str, list[Rating]]:
    runs: dict[str, list[Rating]] = {}
    checkpoints = (entry for entry in result.ratings if entry.steps is not None)
    for entry in sorted(checkpoints, key=lambda entry: entry.steps or 0):
        file = Path(entry.player)
        runs.setdefault(str(file if file.is_dir() else file.parent.parent), []).append(entry)
    return runs
