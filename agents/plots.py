"""Pictures of results."""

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


def _save(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    write_atomically(path, picture.getvalue())


def _over_steps(axes: Any, steps: Sequence[int], values: Sequence[float], label: str) -> None:
    axes.plot(steps, values, "o-", color=_INK, markersize=4)
    axes.set_xlabel("training steps")
    axes.set_ylabel(label, parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)


def plot_learning_curve(history: Sequence[dict[str, Any]], opponent: str, equal_share: float, path: Path) -> None:
    steps, rates, low, high = ([row[key] for row in history] for key in ("steps", "win_rate", "low", "high"))
    with_regret = "regret" in history[0]
    figure = Figure(figsize=(11 if with_regret else 6.5, 4), layout="constrained")
    panels = figure.subplots(1, 1 + with_regret, squeeze=False)[0]
    _over_steps(panels[0], steps, rates, f"win rate against {opponent}")
    panels[0].fill_between(
        steps, low, high, color=_INK, alpha=0.2, label=f"95% interval, {history[0]['games']:,} games"
    )
    panels[0].axhline(equal_share, color="gray", linestyle="--", label="equal share")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].legend(loc="lower right")
    if with_regret:
        _over_steps(panels[1], steps, [max(row["regret"], 1e-9) for row in history], "true regret for each decision")
        panels[1].set_yscale("log")
    _save(figure, path)


def plot_merged_curves(rows: Sequence[dict[str, Any]], path: Path) -> None:
    """A line for each combination of settings, with a band where it has several seeds."""
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes: Any = figure.subplots()
    _over_steps(axes, [], [], "luck-adjusted win rate, with its 95% interval over seeds")
    for settings, group in itertools.groupby(rows, lambda row: row["settings"]):
        curve = list(group)
        steps, rates, low, high = ([row[key] for row in curve] for key in ("steps", "win_rate", "low", "high"))
        label = f" {settings[:60]} against {curve[0]['opponent'][-30:]}, seeds: {curve[0]['seeds']}"
        (line,) = axes.plot(steps, rates, "o-", markersize=4, label=label)
        axes.fill_between(steps, np.array(low, float), np.array(high, float), color=line.get_color(), alpha=0.2)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend_of_names(axes)
    _save(figure, path)


def _legend_of_names(axes: Any) -> None:
    for text in axes.legend(loc="lower right").get_texts():
        text.set_parse_math(False)


def plot_ratings(ratings: Sequence[Any], path: Path) -> None:
    figure = Figure(figsize=(7, 1.2 + 0.32 * len(ratings)), layout="constrained")
    axes, rows = figure.subplots(), range(len(ratings))
    axes.hlines(rows, *zip(*(entry.interval for entry in ratings), strict=True), color=_INK)
    axes.plot([entry.rating for entry in ratings], rows, "o", color=_INK, markersize=4)
    axes.set_yticks(rows, [entry.player[-48:] for entry in ratings], parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel("rating (random = 0), with its 95% interval")
    axes.grid(alpha=0.3)
    _save(figure, path)


def plot_strength(runs: dict[str, list[Any]], path: Path) -> None:
    """Ratings over training steps, one line for each run."""
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes: Any = figure.subplots()
    _over_steps(axes, [], [], "rating (random = 0), with its 95% interval")
    for run, ratings in runs.items():
        steps = [entry.steps for entry in ratings]
        (line,) = axes.plot(steps, [entry.rating for entry in ratings], "o-", markersize=4, label=f" {run}")
        axes.fill_between(
            steps,
            *zip(*(entry.interval for entry in ratings), strict=True),
            color=line.get_color(),
            alpha=0.2,
        )
    _legend_of_names(axes)
    _save(figure, path)
