"""Pictures of learning curves and of ratings. Names are drawn as they are, and never as mathematics."""

from __future__ import annotations

import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from aggravation_env.util.files import write_atomically

_INK = "#0072B2"
_RATING = "rating (random = 0), with its 95% interval"
_CURVE = ("steps", "win_rate", "low", "high")


def plot_learning_curve(history: Sequence[dict[str, Any]], opponent: str, equal_share: float, path: Path) -> None:
    """One run's win rate over its steps, and beside it the regret if that was measured."""
    steps, rates, low, high = ([row[key] for row in history] for key in _CURVE)
    with_regret = "regret" in history[0]
    figure = Figure(figsize=(11 if with_regret else 6.5, 4), layout="constrained")
    axes = _over_steps(figure.add_subplot(1, 1 + with_regret, 1), f"win rate against {opponent}")
    axes.plot(steps, rates, "o-", color=_INK, markersize=4)
    axes.fill_between(steps, low, high, color=_INK, alpha=0.2, label=f"95% interval, {history[0]['games']:,} games")
    axes.axhline(equal_share, color="gray", linestyle="--", label="equal share")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right")
    if with_regret:
        axes = _over_steps(figure.add_subplot(1, 2, 2), "true regret for each decision")
        axes.plot(steps, [max(row["regret"], 1e-9) for row in history], "o-", color=_INK, markersize=4)
        axes.set_yscale("log")
    _save(figure, path)


def plot_merged_curves(rows: Sequence[dict[str, Any]], path: Path) -> None:
    """A sweep's win rates: a line for each combination of settings, with a band where it has several seeds."""
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = _over_steps(figure.add_subplot(), "luck-adjusted win rate, with its 95% interval over seeds")
    for settings, group in itertools.groupby(rows, lambda row: row["settings"]):
        curve = list(group)
        label = f"{settings[:60]} against {curve[0]['opponent'][-30:]}, seeds: {curve[0]['seeds']}"
        _add_curve(axes, label, [[row[key] for key in _CURVE] for row in curve])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _save(figure, path)


def plot_ratings(ratings: Sequence[Any], path: Path) -> None:
    """A tournament's ratings, one row for each player."""
    figure = Figure(figsize=(7, 1.2 + 0.32 * len(ratings)), layout="constrained")
    axes, rows = figure.subplots(), range(len(ratings))
    axes.hlines(rows, *zip(*(entry.interval for entry in ratings), strict=True), color=_INK)
    axes.plot([entry.rating for entry in ratings], rows, "o", color=_INK, markersize=4)
    axes.set_yticks(rows, [entry.player[-48:] for entry in ratings], parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(_RATING)
    axes.grid(alpha=0.3)
    _save(figure, path)


def plot_strength(runs: dict[str, list[Any]], path: Path) -> None:
    """The ratings of checkpoints over their training steps, one line for each run."""
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = _over_steps(figure.add_subplot(), _RATING)
    for run, ratings in runs.items():
        _add_curve(axes, run, [[entry.steps, entry.rating, *entry.interval] for entry in ratings])
    _save(figure, path)


def _over_steps(axes: Any, label: str) -> Any:
    axes.set_xlabel("training steps")
    axes.set_ylabel(label, parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    return axes


def _add_curve(axes: Any, label: str, points: list[list[Any]]) -> None:
    """A line with a band, and its entry in the legend. A point is its steps, its value and its interval's ends."""
    steps, values, low, high = np.array(points, float).T
    (line,) = axes.plot(steps, values, "o-", markersize=4, label=f" {label}")  # a leading _ would hide the label
    axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2)
    for text in axes.legend(loc="lower right").get_texts():
        text.set_parse_math(False)


def _save(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    write_atomically(path, picture.getvalue())
