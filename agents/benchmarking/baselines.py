"""The shipped baselines, which `benchmarks/task_baselines.py` trains and writes into `baselines.csv`."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from pathlib import Path

from aggravation_env.common.shipped import shipped_folder

from .intervals import Scores, over_tasks
from .results import Baseline

_FILE = shipped_folder(Path(__file__).parent / "data") / "baselines.csv"


def baselines_on(task_ids: Sequence[str]) -> tuple[Baseline, ...]:
    """Each method's score on these tasks, summed up as a user's is, and best first."""
    with _FILE.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    baselines = []
    for method in dict.fromkeys(row["method"] for row in rows):
        runs = [[row for row in rows if (row["method"], row["task"]) == (method, task)] for task in task_ids]
        score, interval = over_tasks([_scores(of_task) for of_task in runs])
        baselines.append(Baseline(method, score, interval, len(runs[0]), runs[0][0]["uses_model"] == "True"))
    return tuple(sorted(baselines, key=lambda baseline: -baseline.score))


def _scores(rows: list[dict[str, str]]) -> Scores:
    intervals = [(float(row["low"]), float(row["high"])) for row in rows]
    return Scores([float(row["score"]) for row in rows], intervals)
