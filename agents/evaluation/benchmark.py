"""`benchmark`: the scores of trained players on the fixed tasks, beside those of the shipped baselines."""

from __future__ import annotations

import csv
import dataclasses
import importlib.resources
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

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
from aggravation_env.formats.tensor_file import CHECKPOINT, stated_in
from aggravation_env.util.checks import flag, listed, whole_number
from aggravation_env.util.files import parse_json
from aggravation_env.util.reporting import Reportable, progress_bar
from aggravation_env.util.threads import thread_count

from ..identity import is_built_in, require_no_coalition
from ..seeds import Purpose, derive_seed
from .matches import MAX_GAMES, results_of
from .results import sharpest
from .scoring import Match, lineup_of, require_values
from .several_seeds import key_of, of_one_run, require_each_once, seeds_in
from .statistics import ERROR_RATE, Estimate, Interval, mean_margin

MIN_SEEDS = 5
_RESAMPLES = 20_000
_NOT_OF_THE_METHOD = {"format", "seed", "threads", "device", "evaluation"}  # keys of a config

Scores = Sequence[tuple[float, Interval]]  # of a task's runs, each with its interval over the dice


@dataclasses.dataclass(frozen=True)
class RunScore:
    """One player's score on one task."""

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
    """A shipped method's score over its seeds."""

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
    if isinstance(task, Mapping) != (players is None):
        raise InputError('Give a task and its players, as in benchmark("duel", players), or one dict of both.')
    pairs = task.items() if isinstance(task, Mapping) else [(name, players) for name in listed(task)]
    entered = {one: _independent_seeds(load_for(one, listed(given))) for one, given in by_task(pairs).items()}
    if len({len(seeds) for seeds in entered.values()}) > 1:
        counts = ", ".join(f"{len(seeds)} for {one.id}" for one, seeds in entered.items())
        raise InputError(f"Give each task as many players as the others, so that all count alike. There are {counts}.")
    results = [_on_task(one, seeds, games, uses_model, threads, progress) for one, seeds in entered.items()]
    if len(results) == 1:
        return results[0]
    notes = [note for result in results for note in result.notes]
    runs = {result.tasks[0]: result.by_seed for result in results}
    return _summed_up(runs, notes, games=None, held_out=games is None, by_task=tuple(results))


def tasks_named(name: Any) -> list[Task]:
    """The task of that name, or every task for "all"."""
    is_all = isinstance(name, str) and name.strip().lower() == "all"
    return [get_task(one) for one in (TASK_IDS if is_all else [name])]


def by_task(pairs: Iterable[tuple[Any, Any]]) -> dict[Task, Any]:
    """Each task's players, from pairs of a task's name and its players. No task may come twice."""
    entered: dict[Task, Any] = {}
    for task, given in ((task, given) for name, given in pairs for task in tasks_named(name)):
        if task in entered:
            raise InputError(f"{task.id} is given twice. Name it once, with all of its players.")
        entered[task] = given
    if not entered:
        raise InputError('There is no task to score. Name one, such as "duel".')
    return entered


def load_for(task: Task, players: list[Any], **loading: Any) -> list[LoadedPlayer]:
    """Load players for a task. Its rules are fixed, so a player that does not fit is told which tasks it does fit."""
    require_each_once([key_of(player) for player in players])
    loading["default_observation"] = task.options["observation"]

    def name_under(task_id: str, player: Any) -> str | None:
        try:
            return load_players([player], get_task(task_id).rules, **loading)[0].name
        except (InputError, PlayerError):
            return None

    try:
        return load_players(players, task.rules, **loading)
    except (InputError, PlayerError) as error:
        for number, player in enumerate(players, start=1):
            others = [] if name_under(task.id, player) else TASK_IDS
            if fitting := {other: name for other in others if (name := name_under(other, player))}:
                raise InputError(
                    f"Player {number}, {next(iter(fitting.values()))}, does not fit {task.id}. It fits "
                    f"{' and '.join(fitting)}. Name the task that it was trained for."
                ) from error
        raise


def _independent_seeds(players: list[LoadedPlayer]) -> list[LoadedPlayer]:
    require_no_coalition(players, "the benchmark")
    seeds = seeds_in(players)
    if reason := of_one_run(seeds):
        raise InputError(f"{reason} A score is over independent seeds. Give one player for each, or score them apart.")
    if 0 < len(names := [seed.name for seed in seeds if is_built_in(seed)]) < len(seeds):
        raise InputError(f"{names[0]} is a built-in player, and would count as one of your seeds. Score it apart.")
    return seeds


def _on_task(
    task: Task, seeds: list[LoadedPlayer], games: int | None, uses_model: bool, threads: int, shown: bool
) -> BenchmarkResult:
    runs: list[RunScore] = []
    with progress_bar(task.id, shown) as report:
        for player in seeds:
            report(len(runs) / len(seeds), player.name)
            (rate, (low, high)), settings = _win_rate(task, player, games, threads)
            scores = task.score(rate), (task.score(low), task.score(high))
            # A value player tries each move by the rules before it chooses.
            marked, steps = uses_model or isinstance(player, ValuePlayer), player.training_steps
            runs.append(RunScore(player.name, *scores, rate, (low, high), marked, steps, settings))
    notes = list(_departures(seeds, task))
    if games is None and len(seeds) < MIN_SEEDS:
        notes.append(f"A result needs {MIN_SEEDS} seeds or more, and this one has {len(seeds)}.")
    return _summed_up({task.id: runs}, notes, games=games or task.games, held_out=games is None, by_seed=tuple(runs))


def _win_rate(task: Task, player: LoadedPlayer, games: int | None, threads: int) -> tuple[Estimate, dict[str, Any]]:
    """The player's win rate, exact on the solved task and else luck-adjusted; and its settings in those games."""
    count = games or task.games
    if count is None:
        rate = exact_win_rate(player, task.opponent, task.rules, threads=threads)
        return (rate, (rate, rate)), player.settings
    judge = require_values(make_player("race" if task.games else task.reference, task.rules))
    lineup = lineup_of(player, [task.opponent] * (task.rules.players - 1), task.rules)
    dice = task.evaluation_seeds.start if games is None else derive_seed(0, Purpose.EVALUATION)
    (result,) = results_of([Match(lineup, dice, judge)], count, threads)
    return sharpest(result), result.settings[0]


def _departures(players: Sequence[LoadedPlayer], task: Task) -> Iterator[str]:
    """A sentence for each departure from the protocol that the players record."""
    shown, configs = task.options["observation"], []
    for player in players:
        if player.observation not in (None, shown):
            yield f'{player.name} is shown "{player.observation}", and the task shows "{shown}".'
        if player.sample:
            yield f"{player.name} samples its moves, and does not play its best."
        if (player.training_steps or 0) > task.budget:
            yield f"{player.name} was trained for {player.training_steps:,} steps, and the budget is {task.budget:,}."
        if player.source and player.source.is_file() and (about := stated_in(player.source, CHECKPOINT)):
            configs.append((player.name, config := parse_json(about)["config"]))
            if config.get("task") != task.id:
                yield (
                    f'{player.name} was not trained with task = "{task.id}", so its opponents or its rewards may '
                    "have been others."
                )
    for (name, config), (other_name, other) in itertools.pairwise(configs):
        differing = {key for key in config | other if config.get(key) != other.get(key)}
        if keys := sorted(differing - _NOT_OF_THE_METHOD):
            yield f"{name} and {other_name} are not seeds of one method: their configs differ in {', '.join(keys)}."


def _summed_up(runs: Mapping[str, Sequence[RunScore]], notes: list[str], **fields: Any) -> BenchmarkResult:
    """The result for the runs on each task."""
    tasks = [[(run.score, run.interval) for run in seeds] for seeds in runs.values()]
    (score, interval), baselines = overall_score(tasks), baselines_on(list(runs))
    return BenchmarkResult(
        tasks=tuple(runs),
        score=score,
        interval=interval,
        seeds=len(tasks[0]),
        uses_model=any(run.uses_model for seeds in runs.values() for run in seeds),
        baselines=baselines,
        place=1 + sum(baseline.score > score for baseline in baselines),
        notes=tuple(dict.fromkeys(notes)),
        **fields,
    )


def baselines_on(task_ids: Sequence[str]) -> tuple[Baseline, ...]:
    """Each shipped method's score on these tasks, best first. `benchmarks/task_baselines.py` writes their file."""
    text = (importlib.resources.files(__package__) / "data" / "baselines.csv").read_text(encoding="utf-8")
    rows, baselines = list(csv.DictReader(text.splitlines())), []
    for method in dict.fromkeys(row["method"] for row in rows):
        runs = [[row for row in rows if (row["method"], row["task"]) == (method, task)] for task in task_ids]
        tasks = [[(float(row["score"]), (float(row["low"]), float(row["high"]))) for row in seeds] for seeds in runs]
        baselines.append(Baseline(method, *overall_score(tasks), len(runs[0]), runs[0][0]["uses_model"] == "True"))
    return tuple(sorted(baselines, key=lambda baseline: -baseline.score))


def overall_score(tasks: Sequence[Scores]) -> tuple[float, Interval]:
    """On one task, the runs' mean with Student's interval. Over several, their interquartile mean with the interval of
    a stratified bootstrap (Agarwal et al. 2021).

    All runs of a task play the same dice, so the error from those does not average out, and is added.
    """
    scores = [[score for score, _ in runs] for runs in tasks]
    dice_margins = [float(np.mean([(high - low) / 2 for _, (low, high) in runs])) for runs in tasks]
    if len(tasks) == 1:
        mean, margin = float(np.mean(scores[0])), math.hypot(mean_margin(scores[0]), dice_margins[0])
        return mean, (mean - margin, mean + margin)
    from scipy import stats  # slow to import, and a single task does not need it

    rng, resampled = np.random.default_rng(0), []
    for of_task, dice_margin in zip(scores, dice_margins, strict=True):
        dice = rng.normal(0, dice_margin / special.ndtri(1 - ERROR_RATE / 2), (_RESAMPLES, 1))
        resampled.append(rng.choice(np.sort(of_task), (_RESAMPLES, len(of_task))) + dice)
    means = stats.trim_mean(np.hstack(resampled), 0.25, axis=1)
    low, high = np.quantile(means, [ERROR_RATE / 2, 1 - ERROR_RATE / 2]).tolist()
    return float(stats.trim_mean(np.concatenate(scores), 0.25)), (low, high)
