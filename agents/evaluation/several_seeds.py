"""Several players as the seeds of one method. Only independent ones may share a mean and its interval."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from aggravation_env import InputError, LoadedPlayer, Rules, load_player, load_players, player_names
from aggravation_env.common.checks import listed

from ..identity import fixed_positions, repeatable_moves

_SCORED = 32  # positions, in which no two networks agree by chance
_ROUNDING = 1e-5  # of the largest score: onnxruntime and torch differ by less


def _is_sweep(player: LoadedPlayer) -> bool:
    return player.source is not None and player.source.is_dir()


def one_player(player: Any, rules: Rules, what: str) -> LoadedPlayer:
    """The interval of a single match says nothing about how seeds differ."""
    loaded = None if isinstance(player, list | tuple) else load_player(player, rules)
    if loaded is None or _is_sweep(loaded):
        raise InputError(f"{what} is of single players, and not of seeds. Name one run, or evaluate the seeds alone.")
    return loaded


def seeds_of(player: Any, rules: Rules) -> tuple[str, list[LoadedPlayer], bool]:
    """What to call a player, a list of them or a sweep; the players to judge; and whether they are given as seeds."""
    if isinstance(player, list | tuple) and not player:
        raise InputError("The list of players is empty. Give one player for each seed.")
    require_each_once(listed(player))
    loaded = load_players(listed(player), rules)
    seeds = [seed for one in loaded for seed in (one.members if _is_sweep(one) else [one])]
    known = [(seed.source.resolve(), seed.name.partition(":")[2]) if seed.source else id(seed) for seed in seeds]
    for index, seed in enumerate(seeds):
        if known[index] in known[:index]:
            raise InputError(f"{seed.name} is given twice, but counts as one seed. Give each player once.")
    if len(seeds) > 1:
        _require_no_copies(seeds)
    return ", ".join(one.name for one in loaded), seeds, isinstance(player, list | tuple) or _is_sweep(loaded[0])


def require_each_once(players: list[Any]) -> None:
    """Copies of one player agree with each other, which would narrow the interval over seeds."""
    keys = [player if isinstance(player, str) else id(player) for player in players]
    for number, key in enumerate(keys, start=1):
        if (first := keys.index(key) + 1) < number:
            raise InputError(
                f"One player is given twice, as number {first} and number {number}, but counts as one seed. Give each "
                "player once."
            )


def _require_no_copies(seeds: Sequence[LoadedPlayer]) -> None:
    """A copy is known by its scores or, without any, by its moves, whatever file or object holds it."""
    scores = [_scores(seed) for seed in seeds]
    # With one marble there is so little to choose that different players can make the same moves.
    by_moves = any(one is None for one in scores) and seeds[0].rules.marbles > 1
    moves = [repeatable_moves(seed) if by_moves else None for seed in seeds]
    for first, second in itertools.combinations(range(len(seeds)), 2):
        one, other = scores[first], scores[second]
        if one is None or other is None:
            agree = moves[first] is not None and moves[first] == moves[second]
        else:
            agree = np.abs(one - other).max() <= _ROUNDING * np.abs(one).max()
        if agree and not _are_files_of_one_run(seeds[first], seeds[second]):
            raise InputError(
                f"Number {second + 1}, {seeds[second].name}, is a copy of number {first + 1}, {seeds[first].name}. "
                "One player that is given twice still counts as one seed. Give each player once."
            )


def _scores(player: LoadedPlayer) -> np.ndarray | None:
    try:
        return np.nan_to_num(player.action_scores(fixed_positions(player.rules)[:_SCORED]), neginf=0)
    except InputError:  # it only chooses
        return None


def _share_a_run(one: LoadedPlayer, other: LoadedPlayer) -> bool:
    return bool(one.training_run) and one.training_run == other.training_run


def _are_files_of_one_run(one: LoadedPlayer, other: LoadedPlayer) -> bool:
    """A run's best and latest checkpoints may hold the same weights. They get no mean in any case."""
    if not (_share_a_run(one, other) and one.source and other.source):
        return False
    return one.source.read_bytes() != other.source.read_bytes()


def of_one_run(seeds: Sequence[LoadedPlayer]) -> str | None:
    """A sentence that names two of them, if they are known not to have been trained independently."""
    for one, other in itertools.combinations(seeds, 2):
        if _share_a_run(one, other):
            return f"{one.name} and {other.name} are checkpoints of one run, or were trained with the same seed."
    return None


def built_in(players: Sequence[LoadedPlayer]) -> list[str]:
    return [one.name for one in players if one.source is None and one.name.partition("@")[0] in player_names()]


def why_not_seeds(seeds: Sequence[LoadedPlayer]) -> str | None:
    """None, unless something shows that they are not the independent seeds of a method."""
    if len(seeds) > 1 and (names := built_in(seeds)):
        return f"{names[0]} is a built-in player, and no seed. To play against it, give it among the opponents."
    return of_one_run(seeds)
