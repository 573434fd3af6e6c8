"""Intervals for scores. All of a task's runs play the same dice, so the doubt about those is added to theirs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ..evaluation.statistics import ERROR_RATE, Interval, mean_margin

_RESAMPLES = 20_000


class Scores(NamedTuple):
    """The scores of a task's runs, each with its interval over the dice."""

    values: Sequence[float]
    intervals: Sequence[Interval]

    @property
    def dice_margin(self) -> float:
        """The margin of error that the dice leave in their mean, at worst: if they favour all runs alike."""
        return float(np.mean([(high - low) / 2 for low, high in self.intervals]))


def over_tasks(tasks: Sequence[Scores]) -> tuple[float, Interval]:
    return mean_of_runs(tasks[0]) if len(tasks) == 1 else interquartile_mean(tasks)


def mean_of_runs(scores: Scores) -> tuple[float, Interval]:
    """The mean, with Student's interval over the runs, widened by the doubt about the dice."""
    mean, margin = float(np.mean(scores.values)), math.hypot(mean_margin(scores.values), scores.dice_margin)
    return mean, (mean - margin, mean + margin)


def interquartile_mean(tasks: Sequence[Scores]) -> tuple[float, Interval]:
    """The mean of the middle half of all runs, with a stratified bootstrap's interval (Agarwal et al. 2021).

    Each resample draws every task's runs from that task alone, and moves them together by an error of its dice.
    """
    from scipy import stats  # slow to import, and a single task does not need it

    rng, resampled = np.random.default_rng(0), []
    for task in tasks:
        dice = rng.normal(0, task.dice_margin / special.ndtri(1 - ERROR_RATE / 2), (_RESAMPLES, 1))
        resampled.append(rng.choice(np.sort(task.values), (_RESAMPLES, len(task.values))) + dice)
    means = stats.trim_mean(np.hstack(resampled), 0.25, axis=1)
    low, high = np.quantile(means, [ERROR_RATE / 2, 1 - ERROR_RATE / 2]).tolist()
    return float(stats.trim_mean(np.concatenate([task.values for task in tasks]), 0.25)), (low, high)
