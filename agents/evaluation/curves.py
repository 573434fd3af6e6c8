"""`learning_curve`: the checkpoints of runs and sweeps against any opponents, after the fact."""

from __future__ import annotations

import dataclasses
import itertools
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from aggravation_env import InputError, LoadedPlayer, Rules
from aggravation_env.formats.checkpoint import load_checkpoint
from aggravation_env.formats.runs import BEST, HISTORY, checkpoints_of, runs_of_sweep, unfinished_run
from aggravation_env.util.checks import listed, shown, whole_number
from aggravation_env.util.files import PathLike, user_path

from ..plots import picture_path, plot_curves
from .matches import MAX_GAMES, load_match, matches_of, results_of
from .results import MatchResult, over_seeds
from .scoring import luck_judge
from .several_seeds import of_one_run, side_by_side


@dataclasses.dataclass(frozen=True, kw_only=True)
class CurvePoint(MatchResult):
    """One point of a `learning_curve`: the `MatchResult` of a checkpoint or, for a sweep, of one from each seed.

    Attributes:
        run: The folder of the run, or of the seeds, whose curve it is on.
        steps: How long the checkpoint was trained.
    """

    run: str
    steps: int


def learning_curve(
    run: PathLike | Sequence[PathLike],
    opponents: Any = "expert",
    rules: Rules | None = None,
    games: int = 2000,
    seed: int = 0,
    *,
    luck: Any = "auto",
    plot: PathLike | None = None,
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
    **options: Any,
) -> list[CurvePoint]:
    """Evaluate every checkpoint of a run, all on the same dice.

    Args:
        run: A run folder, a sweep folder, or a list of them. A sweep has a curve for each setting of its grid, with
            the means over its seeds at the checkpoints that all of them have.
        opponents: As in `evaluate`.
        rules: The rules; by default those of the run.
        games: How many games for each checkpoint.
        seed: As in `evaluate`.
        luck: As in `evaluate`.
        plot: A .png, .svg or .pdf file in which to draw the curves. It needs the `[plot]` extra.
        threads: How many threads to use; by default one for each core. They never change a result.
        ray: True to run on a local Ray, or the address of a cluster.
        progress: Show a progress bar on stderr.
        **options: Options of `load_players`, such as `network`, for the checkpoints and the opponents.

    Returns:
        A `CurvePoint` for each checkpoint, by curve and then by steps.

    Raises:
        InputError: An argument is not as described, a folder has no checkpoints, or a player does not fit the rules.
        PlayerError: A user's player failed or chose an illegal action.
    """
    return curves_against(run, [opponents], rules, games, seed, luck, plot, threads, ray, progress, options)


def curves_against(
    run: Any,
    tables: list[Any],
    rules: Rules | None,
    games: int,
    seed: int,
    luck: Any,
    plot: PathLike | None,
    threads: int | None,
    ray: bool | str,
    progress: bool,
    loading: dict[str, Any],
) -> list[CurvePoint]:
    """As `learning_curve`, for each of several `tables` of opponents."""
    games, seed, picture = whole_number("games", games, 1, MAX_GAMES), whole_number("seed", seed, 0), picture_path(plot)
    points = [point for folder in listed(run) for point in _points_in(folder)]
    files = [file for *_, files in points for file in files]
    if not files:
        raise InputError("The list of runs is empty. Name a run folder or a sweep folder.")
    loaded, seated = load_match(files, tables, rules, **loading)
    players = dict(zip(files, loaded, strict=True))
    at_points = [(folder, steps, [players[file] for file in files]) for folder, steps, files in points]
    judge = luck_judge(luck, loaded[0].rules, games * len(files) * len(tables))
    for *_, seeds in at_points:
        _require_seeds(seeds)
    planned = [(table, *point) for table in seated for point in at_points]
    matches = [match for table, *_, seeds in planned for match in matches_of(seeds, table, seed, judge)]
    results, curve = iter(results_of(matches, games, threads, ray, progress)), []
    for _, folder, steps, seeds in planned:
        own = list(itertools.islice(results, len(seeds)))
        curve.append(CurvePoint(**vars(own[0] if len(own) == 1 else over_seeds(folder, own)), run=folder, steps=steps))
    if picture:
        plot_curves([point.to_dict() for point in curve], picture)
    return curve


def _points_in(given: Any) -> Iterator[tuple[str, int, list[Path]]]:
    """For each point: the folder of its curve, its steps, and the checkpoint of each seed."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"A learning curve needs the path of a run folder or a sweep folder, not {shown(given)}.")
    runs = runs_of_sweep(folder := user_path(given))
    for curve, group in itertools.groupby(runs, lambda run: run.parent) if runs else [(folder, [folder])]:
        seeds = {run: checkpoints_of(run) for run in group}
        if empty := [run for run, files in seeds.items() if not files]:
            raise InputError(
                f"{empty[0]} has no {HISTORY}. Name a run folder or a sweep folder of `aggravation train`."
            )
        for run in seeds:
            _warn_if_unfinished(run)
        yield from ((str(curve), steps, files) for steps, files in side_by_side(list(seeds.values())))


def _warn_if_unfinished(run: Path) -> None:
    if (best := run / BEST).is_file() and (unfinished := unfinished_run(best, load_checkpoint(best))):
        warnings.warn(f"The curve of {run} ends early. {unfinished.note}", stacklevel=2)


def _require_seeds(seeds: list[LoadedPlayer]) -> None:
    if reason := of_one_run(seeds):
        raise InputError(f"{reason} A sweep's curve is over independent seeds. Name the runs themselves.")
