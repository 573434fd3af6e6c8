"""The benchmark: scores on fixed tasks, beside the shipped baselines.

What `benchmark` returns.

Intervals for scores. All of a task's runs play the same dice, so the doubt about those is added to theirs.

The shipped baselines, which `benchmarks/task_baselines.py` trains and writes into `baselines.csv`.

What can be told about players' keeping to the benchmark's protocol.

Which players are entered for which tasks.

`benchmark`: from tasks and players to scores.
"""

from __future__ import annotations

import csv
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from aggravation_env import (
    TASK_IDS,
    InputError,
    LoadedPlayer,
    PlayerError,
    Task,
    ValuePlayer,
    exact_win_rate,
    get_task,
    load_players,
    make_player,
)
from aggravation_env.formats.checkpoint import is_checkpoint, load_checkpoint
from aggravation_env.util.checks import flag, listed, whole_number
from aggravation_env.util.files import shipped_folder
from aggravation_env.util.reporting import Reportable, progress_bar
from aggravation_env.util.threads import thread_count

from ..seeds import Purpose, derive_seed
from ..workers import Threads
from .matches import MAX_GAMES, built_in, of_one_run, require_each_once, run_match, seeds_of
from .scoring import Match, lineup_of, require_values
from .statistics import ERROR_RATE, Interval, mean_margin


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


MIN_SEEDS = 5
_NOT_OF_THE_METHOD = {"format", "seed", "threads", "device", "evaluation"}  # keys of a config

Config = dict[str, Any]


def looks_ahead(player: LoadedPlayer) -> bool:
    """A value player tries each move by the rules before it chooses."""
    return isinstance(player, ValuePlayer)


def too_few_seeds(players: Sequence[LoadedPlayer]) -> Iterator[str]:
    if len(players) < MIN_SEEDS:
        yield f"A result needs {MIN_SEEDS} seeds or more, and this one has {len(players)}."


def departures(players: Sequence[LoadedPlayer], task: Task) -> Iterator[str]:
    """Most of the players' training cannot be seen, so there may be others."""
    configs = [_config_of(player) for player in players]
    for player, config in zip(players, configs, strict=True):
        yield from (f"{player.name} {sentence}" for sentence in _of_one(player, config, task))
    yield from _of_runs([(player.name, config) for player, config in zip(players, configs, strict=True) if config])


def _of_runs(runs: list[tuple[str, Config]]) -> Iterator[str]:
    """Seeds of one method have the same settings."""
    for (name, config), (other_name, other) in itertools.pairwise(runs):
        differing = {key for key in config | other if config.get(key) != other.get(key)}
        if keys := sorted(differing - _NOT_OF_THE_METHOD):
            yield f"{name} and {other_name} are not seeds of one method: their configs differ in {', '.join(keys)}."


def _config_of(player: LoadedPlayer) -> Config | None:
    return load_checkpoint(player.source).config if player.source and is_checkpoint(player.source) else None


def _of_one(player: LoadedPlayer, config: Config | None, task: Task) -> Iterator[str]:
    shown = task.options["observation"]
    if player.observation not in (None, shown):
        yield f'is shown "{player.observation}", and the task shows "{shown}".'
    if player.sample:
        yield "samples its moves, and does not play its best."
    if player.training_steps is not None and player.training_steps > task.budget:
        yield f"was trained for {player.training_steps:,} steps, and the budget is {task.budget:,}."
    if config is not None and config.get("task") != task.id:
        yield f'was not trained with task = "{task.id}", so its opponents or its rewards may have been others.'


ALL = "all"


def tasks_named(name: Any) -> list[Task]:
    is_all = isinstance(name, str) and name.strip().lower() == ALL
    return [get_task(one) for one in (TASK_IDS if is_all else [name])]


def players_by_task(task: Any, players: Any) -> dict[Task, Any]:
    """From the arguments of `benchmark`."""
    if isinstance(task, Mapping) != (players is None):
        raise InputError('Give a task and its players, as in benchmark("duel", players), or one dict of both.')
    return by_task(task.items() if isinstance(task, Mapping) else [(name, players) for name in listed(task)])


def by_task(pairs: Iterable[tuple[Any, Any]]) -> dict[Task, Any]:
    """From pairs of a task and its players, in which each task comes once."""
    entered: dict[Task, Any] = {}
    for task, given in ((task, given) for name, given in pairs for task in tasks_named(name)):
        if task in entered:
            raise InputError(f"{task.id} is given twice. Name it once, with all of its players.")
        entered[task] = given
    if not entered:
        raise InputError('There is no task to score. Name one, such as "duel".')
    return entered


def seeds_for(task: Task, players: Any) -> list[LoadedPlayer]:
    seeds = seeds_of(load_for(task, listed(players)), task.rules)[1]
    if reason := of_one_run(seeds):
        raise InputError(f"{reason} A score is over independent seeds. Give one player for each, or score them apart.")
    if 0 < len(names := built_in(seeds)) < len(seeds):
        raise InputError(f"{names[0]} is a built-in player, and would count as one of your seeds. Score it apart.")
    return seeds


def load_for(task: Task, players: list[Any], **loading: Any) -> list[LoadedPlayer]:
    """As `load_players`, whose errors advise other rules. A task's rules are fixed, so this advises another task."""
    require_each_once(players)
    try:
        return _load(task, players, loading)
    except (InputError, PlayerError) as error:
        for number, player in enumerate(players, start=1):
            if not _name_under(task, player, loading):
                names = {other: _name_under(get_task(other), player, loading) for other in TASK_IDS}
                if fitting := [other for other, name in names.items() if name]:
                    raise InputError(
                        f"Player {number}, {names[fitting[0]]}, does not fit {task.id}. It fits "
                        f"{' and '.join(fitting)}. Name the task that it was trained for."
                    ) from error
        raise


def _load(task: Task, players: list[Any], loading: dict[str, Any]) -> list[LoadedPlayer]:
    return load_players(players, task.rules, default_observation=task.options["observation"], **loading)


def _name_under(task: Task, player: Any, loading: dict[str, Any]) -> str | None:
    """None if the player cannot be loaded for this task."""
    try:
        return _load(task, [player], loading)[0].name
    except (InputError, PlayerError):
        return None


def benchmark(
    task: Any,
    players: Any = None,
    *,
    games: int | None = None,
    uses_model: bool = False,
    threads: int | None = None,
    progress: bool = False,
) -> BenchmarkResult:
    """Score trained players on the benchmark, from 0 for "random" to 1 for the task's reference player.

    Every player gets the same dice, which the task's environment never casts. A player takes the learner's seat
    alone: with teams, the task's opponent moves its partner.

    Args:
        task: What `get_task` takes, such as "AggravationDuel-v1" or "duel". For several tasks, give a dict from each
            to its players. If the same players play them all, give a list of tasks, or "all".
        players: One player for each training seed, in a list, or a sweep folder, or a single player. Each is anything
            that `load_player` takes, and a function is shown the task's "board". Left out if `task` is a dict.
        games: Estimate the score from this many games on other dice. Use it for tuning and for learning curves, so
            that the benchmark's own dice decide nothing.
        uses_model: Declare that the method used the rules' model, as in training by self-play. Value players are
            marked without this.
        threads: How many threads to use; by default one for each core. They never change a result.
        progress: Show a progress bar on stderr.

    Raises:
        InputError: A task is unknown, a player does not fit its task, two are copies or of one training seed, or the
            tasks have unequal numbers of players. On "AggravationSolved-v1", also if a player's moves vary, unless it
            is "random".
        PlayerError: A user's player failed or chose an illegal action.
    """
    games, threads = None if games is None else whole_number("games", games, 1, MAX_GAMES), thread_count(threads)
    flag("uses_model", uses_model)
    entered = {one: seeds_for(one, given) for one, given in players_by_task(task, players).items()}
    if len({len(seeds) for seeds in entered.values()}) > 1:
        counts = ", ".join(f"{len(seeds)} for {one.id}" for one, seeds in entered.items())
        raise InputError(f"Give each task as many players as the others, so that all count alike. There are {counts}.")
    results = [_on_task(one, seeds, games, uses_model, threads, progress) for one, seeds in entered.items()]
    if len(results) == 1:
        return results[0]
    notes = [note for result in results for note in result.notes]
    runs = {result.tasks[0]: result.by_seed for result in results}
    return _summed_up(runs, notes, games=None, held_out=games is None, by_task=tuple(results))


def _on_task(
    task: Task, seeds: list[LoadedPlayer], games: int | None, uses_model: bool, threads: int, shown: bool
) -> BenchmarkResult:
    runs: list[RunScore] = []
    with progress_bar(task.id, shown) as report:
        for player in seeds:
            report(len(runs) / len(seeds), player.name)
            rate, (low, high) = _win_rate(task, player, games, threads)
            scores = task.score(rate), (task.score(low), task.score(high))
            marked, steps = uses_model or looks_ahead(player), player.training_steps
            runs.append(RunScore(player.name, *scores, rate, (low, high), marked, steps, player.settings))
    notes = [*departures(seeds, task), *(too_few_seeds(seeds) if games is None else [])]
    return _summed_up({task.id: runs}, notes, games=games or task.games, held_out=games is None, by_seed=tuple(runs))


def _win_rate(task: Task, player: LoadedPlayer, games: int | None, threads: int) -> tuple[float, Interval]:
    """Exact, or else luck-adjusted."""
    count = games or task.games
    if count is None:
        rate = exact_win_rate(player, task.opponent, task.rules, threads=threads)
        return rate, (rate, rate)
    judge = require_values(make_player("race" if task.games else task.reference, task.rules))
    lineup = lineup_of(player, [task.opponent] * (task.rules.players - 1), task.rules)
    dice = task.evaluation_seeds.start if games is None else derive_seed(0, Purpose.EVALUATION)
    result = run_match(Match(lineup, dice, judge), count, 0, Threads(threads))
    assert result.adjusted_win_rate is not None and result.adjusted_interval is not None
    return result.adjusted_win_rate, result.adjusted_interval


def _summed_up(runs: Mapping[str, Sequence[RunScore]], notes: list[str], **fields: Any) -> BenchmarkResult:
    tasks = [Scores([run.score for run in seeds], [run.interval for run in seeds]) for seeds in runs.values()]
    (score, interval), baselines = over_tasks(tasks), baselines_on(list(runs))
    return BenchmarkResult(
        tasks=tuple(runs),
        score=score,
        interval=interval,
        seeds=len(tasks[0].values),
        uses_model=any(run.uses_model for seeds in runs.values() for run in seeds),
        baselines=baselines,
        place=1 + sum(baseline.score > score for baseline in baselines),
        notes=tuple(dict.fromkeys(notes)),
        **fields,
    )
