"""`benchmark`: from tasks and players to scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from aggravation_env import InputError, LoadedPlayer, Task, exact_win_rate, make_player
from aggravation_env.common.checks import flag, whole_number
from aggravation_env.common.progress import progress_bar
from aggravation_env.common.threads import thread_count

from ..evaluation.lineup import lineup_of
from ..evaluation.luck import require_values
from ..evaluation.matches import MAX_GAMES, run_match
from ..evaluation.scoring import Match
from ..evaluation.statistics import Interval
from ..seeds import Purpose, derive_seed
from ..workers import Threads
from .baselines import baselines_on
from .entry import players_by_task, seeds_for
from .intervals import Scores, over_tasks
from .protocol import departures, looks_ahead, too_few_seeds
from .results import BenchmarkResult, RunScore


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
