"""`aggravation benchmark`, and the tables that it prints."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument, Option

from ..text import printable
from .options import PLAYER_HELP, Json, Threads, number_option, with_loading_flags
from .output import only_results_on_stdout, print_json, print_notes, print_table, rate

_WORDS_HELP = (
    "A task (solved, duel, four, six, teams, or its Gymnasium id), then a sweep folder or one player for each seed. "
    "More tasks may follow, each with its own players. Players that fit any rules may follow several, or all. "
    f"PLAYER: {PLAYER_HELP}"
)


@with_loading_flags
def benchmark(
    words: Annotated[list[str], Argument(metavar="TASK PLAYER...", help=_WORDS_HELP)],
    games: Annotated[int | None, number_option("Only estimate the score, from N games on other dice.")] = None,
    uses_model: Annotated[bool, Option("--uses-model", help="Declare that the method used the rules' model.")] = False,
    threads: Threads = None,
    as_json: Json = False,
    *,
    loading: dict[str, Any],
) -> None:
    """Score trained players on the benchmark's tasks, beside the shipped baselines."""
    import aggravation_agents as agents

    from ..evaluation.benchmark import load_for

    with only_results_on_stdout():
        entered, loaded = _players_by_task(words), {}
        statistics = _statistics_by_task(loading.pop("vec_normalize", None), len(entered))
        for (task, players), of_task in zip(entered.items(), statistics, strict=True):
            loaded[task] = load_for(task, players, vec_normalize=of_task, **loading)
        result = agents.benchmark(loaded, games=games, uses_model=uses_model, threads=threads, progress=True)
    if as_json:
        print_json(result.to_dict())
        return
    for task, on_task in zip(loaded, result.by_task or [result], strict=True):
        _print_task(task, on_task)
        print_notes(loaded[task], (run.settings for run in on_task.by_seed))
        if result.by_task:
            print()
    if result.by_task:
        print(f"Over these {len(loaded)} tasks: the interquartile mean of all runs, with a stratified bootstrap.\n")
        _print_ranking(result)


def _players_by_task(words: list[str]) -> dict[Any, list[str]]:
    """Each task's players. A word that names no task is a player of the tasks that stand right before it."""
    from aggravation_env import InputError

    from ..evaluation.benchmark import by_task, tasks_named

    def tasks_in(word: str) -> list[Any]:
        return [task for name in word.split(",") for task in tasks_named(name)]

    groups: list[tuple[list[Any], list[str]]] = [(tasks_in(words[0]), [])]
    for word in words[1:]:
        tasks, players = groups[-1]
        try:  # in `benchmark duel duel`, the second word is a folder
            named = [] if not players and os.path.exists(word) else tasks_in(word)
        except InputError:
            named = []
        if not named:
            players.append(word)
        elif players:
            groups.append((named, []))
        else:
            tasks += named
    if not groups[-1][1]:
        raise InputError(f"No player follows {words[-1]}. Name one after it, as in: aggravation benchmark duel expert")
    return by_task((task, players) for tasks, players in groups for task in tasks)


def _statistics_by_task(statistics: list[str] | None, tasks: int) -> list[list[str] | None]:
    """The values of --vec-normalize for each task. They come in the order of the models."""
    from aggravation_env import InputError
    from aggravation_env.formats.model import REWARDS_ONLY

    if not statistics or statistics == [REWARDS_ONLY]:
        return [statistics] * tasks
    each, left_over = divmod(len(statistics), tasks)
    if left_over:
        raise InputError(
            f"--vec-normalize is given {len(statistics)} times for {tasks} tasks. Give one for each model."
        )
    return [statistics[start : start + each] for start in range(0, len(statistics), each)]


def _print_task(task: Any, result: Any) -> None:
    if not result.held_out:
        how = f"An estimate from {result.games:,} games on other dice, and not the benchmark's own score"
    else:
        how = f"Each player had the same {result.games:,} held-out games" if result.games else "The figures are exact"
    print(f"{task.id}: random scores 0, and {task.reference} 1. {how}.\n")
    rows = []
    for run in result.by_seed:
        win_rate = rate(run.win_rate, run.win_rate_interval if result.games else None)
        rows.append([run.player, "-" if run.steps is None else f"{run.steps:,}", win_rate, _score(run.score)])
    kind = "luck-adjusted" if result.games else "win rate"
    print_table(["player", "steps", f"{kind} against {task.opponent}", "score"], rows)
    print()
    _print_ranking(result)
    for note in result.notes:
        print(printable(f"Outside the protocol: {note}"))


def _print_ranking(result: Any) -> None:
    rows = [(baseline.name, baseline) for baseline in result.baselines]
    rows.insert(result.place - 1, ("yours", result))
    print_table(
        ["method", "seeds", "score (95%)", "uses the rules' model"],
        ([name, row.seeds, _score(row.score, row.interval), "yes" if row.uses_model else ""] for name, row in rows),
    )
    if result.seeds == 1:
        print("Your score is of one seed, so it says nothing of how training runs differ.")


def _score(value: float, interval: Sequence[float] | None = None) -> str:
    """An exact score has no interval to show."""
    if not interval or interval[0] == interval[1]:
        return f"{value:z.3f}"
    return f"{value:z.3f} ({interval[0]:z.3f} to {interval[1]:z.3f})"
