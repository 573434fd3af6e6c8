"""What a sweep found: win rates and learning curves, each as a mean over seeds."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from aggravation_env.common.files import write_atomically

from ..csv_text import to_csv
from ..evaluation.statistics import mean_interval
from ..plots import plot_merged_curves
from .run_state import Metrics
from .side_files import SideFiles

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
