"""`cross_play`: how well each pair of players does as a team."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from aggravation_env import InputError, Rules, fill_seats
from aggravation_env.util.checks import listed, whole_number
from aggravation_env.util.files import PathLike
from aggravation_env.util.reporting import Reportable

from ..identity import require_no_coalition
from ..plots import picture_path, plot_cross_play
from .matches import MAX_GAMES, load_match, matches_of, results_of
from .results import MatchResult, sharpest
from .scoring import Match, luck_judge
from .several_seeds import key_of, require_each_once, seeds_in, warn_of_unfinished, why_not_seeds
from .statistics import Estimate, Interval, mean_margin, weighted_sum

MAX_PARTNERS = 100
_FEWEST_SEEDS = 3  # with one of them left out, a pair of strangers must remain


@dataclasses.dataclass(frozen=True, eq=False)
class CrossPlayResult(Reportable):
    """What `cross_play` found for k players. All rates are luck-adjusted, and all intervals are 95%.

    Attributes:
        players: Their names.
        rules: The rules.
        rates: [k, k]: the win rate of the row's player beside the column's, who takes all other seats of the team.
        intervals: [k, k, 2]: the low and the high end for each.
        with_itself: The mean rate of a player beside itself.
        with_itself_interval: The interval for that.
        with_stranger: The mean rate of a player beside another.
        with_stranger_interval: The interval for that.
        gap: The first mean less the second.
        gap_interval: The interval for that.
        over_seeds: Whether these three intervals are over the seeds of a method, which takes three or more independent
            ones. Otherwise they cover only the dice, and so hold for these very players.
        matches: The `MatchResult` of each team that was played. Each had dice of its own.
    """

    players: tuple[str, ...]
    rules: Rules
    rates: np.ndarray
    intervals: np.ndarray
    with_itself: float
    with_itself_interval: Interval
    with_stranger: float
    with_stranger_interval: Interval
    gap: float
    gap_interval: Interval
    over_seeds: bool
    matches: tuple[MatchResult, ...]


def cross_play(
    players: Any,
    opponents: Any = "expert",
    rules: Rules | None = None,
    games: int = 4000,
    seed: int = 0,
    *,
    luck: Any = "auto",
    plot: PathLike | None = None,
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
) -> CrossPlayResult:
    """Measure each pair of players as partners, and what a player loses beside a stranger.

    Args:
        players: A sweep folder, or a list of two or more of anything that `load_player` takes.
        opponents: One player for all other teams, or a list with one for each.
        rules: Rules with teams; by default those of `rules_for`.
        games: How many games for each pair.
        seed: Fixes the dice and all random choices. Pair number `i` plays those of `evaluate` with `seed + i`.
        luck: As in `evaluate`.
        plot: A .png, .svg or .pdf file in which to draw the table. It needs the `[plot]` extra.
        threads: How many threads to use; by default one for each core. They never change a result.
        ray: True to run on a local Ray, or the address of a cluster.
        progress: Show a progress bar on stderr.

    Raises:
        InputError: An argument is not as described, a player does not fit the rules, or two are copies.
        PlayerError: A user's player failed or chose an illegal action.
    """
    games, seed, picture = whole_number("games", games, 1, MAX_GAMES), whole_number("seed", seed, 0), picture_path(plot)
    require_each_once([key_of(one) for one in listed(players)])
    given, (table,) = load_match(listed(players), [opponents], rules)
    require_no_coalition(given, "a team")
    partners = seeds_in(given)
    rules, count = partners[0].rules, whole_number("The number of partners", len(partners), 2, MAX_PARTNERS)
    if not rules.teams:
        raise InputError(
            f"{rules!r} has no partners. Give rules with teams, as with --teams 2, and players trained for them."
        )
    if len(table) not in (1, rules.sides - 1):
        raise InputError(f"Give one opponent for all other teams, or one for each of them, and not {len(table)}.")
    # A match turns the table, so two partners are the same team in either order. One beside two others is not.
    is_pair = rules.players == 2 * rules.sides
    pairs = [(one, other) for one, other in np.ndindex(count, count) if one <= other or not is_pair]
    judge, rivals = luck_judge(luck, rules, games * len(pairs)), table * ((rules.sides - 1) // len(table))
    matches: list[Match] = []
    for number, (one, other) in enumerate(pairs):
        seats = rivals if one == other else fill_seats(rivals, rules, partner=partners[other])
        matches += matches_of([partners[one]], seats, seed + number, judge)
    results, match_of = results_of(matches, games, threads, ray, progress), np.empty((count, count), np.int64)
    for number, (one, other) in enumerate(pairs):
        match_of[one, other] = number
        if is_pair:
            match_of[other, one] = number
    estimates = list(map(sharpest, results))
    rates, intervals = map(np.array, zip(*estimates, strict=True))
    if over_seeds := count >= _FEWEST_SEEDS and not why_not_seeds(partners):
        warn_of_unfinished(partners)
    means = summary(match_of, estimates, over_seeds)
    names = tuple(one.name for one in partners)
    result = CrossPlayResult(
        names, rules, rates[match_of], intervals[match_of], **means, over_seeds=over_seeds, matches=tuple(results)
    )
    if picture:
        plot_cross_play(result, picture)
    return result


def summary(match_of: np.ndarray, estimates: list[Estimate], over_seeds: bool) -> dict[str, Any]:
    """The means of a result, from the figures of each match and the match of each cell.

    Each player is in many cells, so an interval over the seeds is a jackknife's, which leaves out one player at a time.
    """
    count, rates, found = len(match_of), np.array([rate for rate, _ in estimates]), dict[str, Any]()
    for name, (own, other) in {"with_itself": (1, 0), "with_stranger": (0, 1), "gap": (1, -1)}.items():
        mean, (low, high) = weighted_sum(_weights(match_of, np.arange(count), own, other), estimates)
        if over_seeds:
            without = [_weights(match_of, np.delete(np.arange(count), one), own, other) @ rates for one in range(count)]
            margin = (count - 1) * mean_margin(without)
            low, high = min(low, mean - margin), max(high, mean + margin)
        found |= {name: mean, f"{name}_interval": (max(low, min(other, 0)), min(high, 1))}
    return found


def _weights(match_of: np.ndarray, kept: np.ndarray, own: int, other: int) -> np.ndarray:
    """Each match's weight in: `own` times the `kept` players' mean beside themselves, plus `other` times the rest's."""
    of_cells = np.where(np.eye(len(kept)), own, other / (len(kept) - 1)) / len(kept)
    return np.bincount(match_of[np.ix_(kept, kept)].ravel(), of_cells.ravel(), match_of.max() + 1)
