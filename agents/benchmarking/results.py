"""What `benchmark` returns."""

from __future__ import annotations

import dataclasses
from typing import Any

from aggravation_env.common.reportable import Reportable

from ..evaluation.statistics import Interval


@dataclasses.dataclass(frozen=True)
class RunScore:
    player: str
    score: float
    interval: Interval  # over the dice alone
    win_rate: float
    win_rate_interval: Interval
    uses_model: bool
    steps: int | None  # of training, if the player records them
    settings: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Baseline:
    name: str
    score: float
    interval: Interval
    seeds: int
    uses_model: bool


@dataclasses.dataclass(frozen=True)
class BenchmarkResult(Reportable):
    """What `benchmark` found, on one task or over several. All intervals are 95%.

    Attributes:
        tasks: The ids of the tasks.
        score: On one task, the mean score of the players. Over several, the interquartile mean of all their scores.
        interval: The low and the high end for `score`. With one player for a task, it covers only the dice.
        seeds: How many players each task had.
        games: How many games each player played on a task. None where the score is exact, and over several tasks.
        held_out: Whether these are the benchmark's own scores. False for an estimate that `games` asked for.
        uses_model: Whether that was declared, or a player is known to look ahead by the rules, as value players do.
        baselines: The shipped baselines on the same tasks, best first. Each has a `name`, `score`, `interval`,
            `seeds` and `uses_model`.
        place: The rank of `score` among theirs: 1 if no baseline has a higher one.
        notes: The ways in which the players are known to depart from the protocol.
        by_seed: On one task, an entry for each player: its name as `player`, its `score` and `interval`, its
            `win_rate` and `win_rate_interval`, `uses_model`, its training `steps` if known, and its `settings`.
            Otherwise empty.
        by_task: Over several tasks, the `BenchmarkResult` of each. Otherwise empty.
    """

    tasks: tuple[str, ...]
    score: float
    interval: Interval
    seeds: int
    games: int | None
    held_out: bool
    uses_model: bool
    baselines: tuple[Baseline, ...]
    place: int
    notes: tuple[str, ...]
    by_seed: tuple[RunScore, ...] = ()
    by_task: tuple[BenchmarkResult, ...] = ()
