"""Which players are entered for which tasks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from aggravation_env import TASK_IDS, InputError, LoadedPlayer, PlayerError, Task, get_task, load_players
from aggravation_env.common.checks import listed

from ..evaluation.several_seeds import built_in, of_one_run, require_each_once, seeds_of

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
