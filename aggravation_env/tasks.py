"""The benchmark's tasks. Results on a task get cited, so it never changes: another one takes a new id."""

from __future__ import annotations

import dataclasses
from typing import Any

from .rules import Rules
from .util.checks import InputError, nearest, shown

# Far above the seeds that training and `evaluate` derive, which have 63 bits.
_EVALUATION_SEEDS = range(3 << 62, (3 << 62) + (1 << 20))


@dataclasses.dataclass(frozen=True)
class Task:
    """One task of the benchmark, as `get_task` returns it. The learner plays one seat, and sees the raw "board".

    Attributes:
        id: Its Gymnasium id, such as "AggravationDuel-v1".
        rules: Its rules.
        opponent: The built-in player in all other seats. In a game of teams it moves the learner's partner too.
        budget: The most environment steps that one training run may take. A step is a decision of the learner.
        games: How many games a player is scored on. None if its score is computed exactly.
        reference: The built-in player that scores 1.
        random_win_rate: The win rate of "random", which scores 0.
        reference_win_rate: The win rate of `reference`.
    """

    id: str
    rules: Rules
    opponent: str
    budget: int
    games: int | None
    reference: str
    random_win_rate: float
    reference_win_rate: float

    @property
    def options(self) -> dict[str, Any]:
        """The options that it fixes. With them, `Aggravation-v1` plays the same games."""
        return {
            "rules": self.rules,
            "opponents": self.opponent,
            "observation": "board",
            "skip_forced": True,
            "shaping": 0.0,
            "discount": 1.0,
            "max_cycles": None,
            "seat": None,
        }

    @property
    def evaluation_seeds(self) -> range:
        """The seeds that are kept for scoring. The task's environments refuse them."""
        return _EVALUATION_SEEDS

    def score(self, win_rate: float) -> float:
        """A `win_rate` on the task's scale, from 0 for "random" to 1 for `reference`. It is not clipped."""
        return (win_rate - self.random_win_rate) / (self.reference_win_rate - self.random_win_rate)


# The win rates are what `benchmark` measures for the two players. `benchmarks/task_baselines.py` checks them.
_TASKS = (
    Task("AggravationSolved-v1", Rules(players=2, marbles=2), "perfect", 1 << 20, None, "perfect", 0.121141, 0.5),
    Task("AggravationDuel-v1", Rules(players=2), "expert", 1 << 20, 24_000, "champion-v2", 0.070884, 0.639362),
    Task("AggravationFour-v1", Rules(players=4), "expert", 1 << 20, 24_000, "champion-v2", 0.010587, 0.361182),
    Task("AggravationSix-v1", Rules(players=6), "expert", 1 << 20, 24_000, "champion-v2", 0.001302, 0.264678),
    Task("AggravationTeams-v1", Rules(players=4, teams=2), "expert", 1 << 20, 24_000, "champion-v2", 0.145891, 0.60614),
)
TASK_IDS = tuple(task.id for task in _TASKS)
# "AggravationDuel-v1" is also "duel". A later version of a task must not take over its short name.
_SHORT_NAMES = {task.id.removeprefix("Aggravation").removesuffix("-v1").lower(): task for task in _TASKS}


def get_task(name: str | Task) -> Task:
    """A task of the benchmark.

    Args:
        name: One of `TASK_IDS`, or its short name: "solved", "duel", "four", "six" or "teams". Case does not matter.
            A task is returned as it is.

    Raises:
        InputError: There is no such task.
    """
    if isinstance(name, Task) and name in _TASKS:
        return name
    word = name.strip().lower().removeprefix("aggravation_env:") if isinstance(name, str) else ""
    known = _SHORT_NAMES | {task.id.lower(): task for task in _TASKS}
    if word not in known:
        stem = word.removeprefix("aggravation").partition("-v")[0]
        raise InputError(f"Unknown task {shown(name)}. {nearest(stem, _SHORT_NAMES)} Or give an id: {TASK_IDS[1]}.")
    return known[word]
