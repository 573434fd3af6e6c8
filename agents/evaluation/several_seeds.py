"""Several players as the seeds of one method. Only independent ones may share a mean and its interval."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from aggravation_env import InputError, LoadedPlayer

from ..identity import fixed_positions, is_built_in, repeatable_moves

T = TypeVar("T")

_SCORED = 32  # positions, in which no two networks agree by chance
_ROUNDING = 1e-4  # of a score: onnxruntime and torch differ by less


def key_of(given: Any) -> Hashable:
    """Equal for two mentions of one player: the same text, or the same object."""
    return given if isinstance(given, str) else id(given)


def require_each_once(keys: Sequence[Hashable]) -> None:
    """Copies of one player agree with each other, which would narrow the interval over seeds."""
    for number, key in enumerate(keys, start=1):
        if (first := keys.index(key) + 1) < number:
            raise InputError(
                f"One player is given twice, as number {first} and number {number}, but counts as one seed. Give each "
                "player once."
            )


def is_sweep(player: LoadedPlayer) -> bool:
    return player.source is not None and player.source.is_dir()


def names_of(players: Sequence[LoadedPlayer]) -> str:
    return ", ".join(player.name for player in players)


def runs_in(players: Sequence[LoadedPlayer]) -> list[LoadedPlayer]:
    """The players, with each sweep's runs in its place."""
    return [run for one in players for run in (one.members if is_sweep(one) else [one])]


def seeds_in(players: Sequence[LoadedPlayer]) -> list[LoadedPlayer]:
    """As `runs_in`, but copies of one player are refused."""
    if not players:
        raise InputError("The list of players is empty. Give one player for each seed.")
    seeds = runs_in(players)
    if len(seeds) > 1:
        # Two paths may lead to one file. A module holds several players, which the end of `module:name` tells apart.
        files = [(seed.source.resolve(), seed.name.partition(":")[2]) if seed.source else id(seed) for seed in seeds]
        require_each_once(files)
        _require_no_copies(seeds)
    return seeds


def why_not_seeds(seeds: Sequence[LoadedPlayer]) -> str | None:
    """A sentence that says why the players are not the independent seeds of a method. None if nothing shows that."""
    if len(seeds) > 1 and (built_in := next(filter(is_built_in, seeds), None)):
        return f"{built_in.name} is a built-in player, and no seed. To play against it, give it among the opponents."
    return of_one_run(seeds)


def warn_of_unfinished(seeds: Sequence[LoadedPlayer]) -> None:
    if unfinished := [one.name for one in seeds if one.unfinished]:
        warnings.warn(f"These runs have not finished, and count as they stand: {', '.join(unfinished)}.", stacklevel=3)


def side_by_side(runs: Sequence[Mapping[int, T]]) -> Iterator[tuple[int, list[T]]]:
    """For each checkpoint that all `runs` have, its steps and their entries. Each run has its entries by their steps.

    Where updates vary in length, a checkpoint comes at other steps in each run, and has their mean.
    """
    points: Iterable[Sequence[int]] = zip(*runs, strict=True)
    if len(set(map(len, runs))) > 1:  # some were cut off, or made longer
        gap = min(later - steps for run in runs for steps, later in itertools.pairwise(run))
        nearest = ([min(run, key=lambda own: abs(own - steps)) for run in runs] for steps in min(runs, key=len))
        points = (point for point in nearest if max(point) - min(point) < gap / 2)
    for point in points:
        yield round(fmean(point)), [run[steps] for run, steps in zip(runs, point, strict=True)]


def of_one_run(seeds: Sequence[LoadedPlayer]) -> str | None:
    """A sentence that names two of the players, if they record the same training run."""
    for one, other in itertools.combinations(seeds, 2):
        if _share_a_run(one, other):
            return f"{one.name} and {other.name} are checkpoints of one run, or were trained with the same seed."
    return None


def _share_a_run(one: LoadedPlayer, other: LoadedPlayer) -> bool:
    return bool(one.training_run) and one.training_run == other.training_run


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
            agree = _equal_but_for_rounding(one, other)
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


def _equal_but_for_rounding(one: np.ndarray, other: np.ndarray) -> bool:
    """Each score has a tolerance of its own, so that one of -1e9 cannot hide how the others differ."""
    sizes = np.abs(one[one != 0])
    # A score that happens to lie next to zero is rounded as coarsely as the player's other small ones.
    small = np.quantile(sizes, 0.05, method="lower") if sizes.size else 0
    return np.allclose(one, other, rtol=_ROUNDING, atol=_ROUNDING * small)


def _are_files_of_one_run(one: LoadedPlayer, other: LoadedPlayer) -> bool:
    """A run's best and latest checkpoints may hold the same weights. They are no copies, but get no mean either."""
    if not (_share_a_run(one, other) and one.source and other.source):
        return False
    return one.source.read_bytes() != other.source.read_bytes()
