"""Is one player better than another? Or one method, over its seeds?"""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Literal, NamedTuple

from aggravation_env import InputError, LoadedPlayer, Rules
from aggravation_env.util.checks import listed, whole_number
from aggravation_env.util.reporting import Reportable, progress_bar

from ..workers import open_workers
from .matches import MAX_GAMES, load_match, matches_of, results_of
from .results import MatchResult, Tally, over_seeds, sharpest
from .scoring import Chunk, Match, chunks, luck_judge, play_chunk
from .several_seeds import is_sweep, key_of, names_of, require_each_once, seeds_in, warn_of_unfinished, why_not_seeds
from .statistics import (
    ERROR_RATE,
    Interval,
    LuckSums,
    Sums,
    add_adjusted,
    chance_of_beating,
    sequential_interval,
    weighted_sum,
)

Verdict = Literal["better", "worse", "undecided"]


@dataclasses.dataclass(frozen=True)
class Comparison(Reportable):
    """What `compare` found.

    Attributes:
        verdict: Whether the player is "better" or "worse" than the other, or "undecided".
        difference: The player's win rate less the other's, with the luck taken out unless that was turned off.
            Luck has a weight of its own here, so this can differ a little from that of the two adjusted rates.
        interval: The 95% interval for the difference. It holds although the test chose when to stop. For methods it
            is over their seeds.
        error_rate: The chance of a verdict between equal players.
        games: How many games each played; for methods, each of their runs.
        player: The player's `MatchResult`.
        against: The other's.
        chance_better: For methods, the chance that a run of the first does better than a run of the other, in a match
            of this length. Else None.
        chance_interval: The 95% interval for that chance, or None.
    """

    verdict: Verdict
    difference: float
    interval: Interval
    error_rate: float
    games: int
    player: MatchResult
    against: MatchResult
    chance_better: float | None = None
    chance_interval: Interval | None = None


def compare(
    player: Any,
    against: Any,
    opponents: Any = "expert",
    rules: Rules | None = None,
    games: int = 200_000,
    seed: int = 0,
    *,
    luck: Any = "auto",
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
) -> Comparison:
    """Tell whether one player is better than another. Both play the same dice until a sequential test decides.

    Args:
        player: Anything that `load_player` takes. A sweep folder or a list is a method, with a player for each of two
            or more seeds. Each then plays all `games`, as in `evaluate`.
        against: The player or the method to compare it with.
        opponents: Whom both play, as in `evaluate`.
        rules: The rules; by default those of `rules_for`.
        games: The most games for each.
        seed: Fixes the dice and all random choices.
        luck: As in `evaluate`.
        threads: How many threads to use; by default one for each core. They never change a result.
        ray: True to run on a local Ray, or the address of a cluster.
        progress: Show a progress bar on stderr.

    Raises:
        InputError: An argument is not as described, or a player does not fit the rules.
        PlayerError: A user's player failed or chose an illegal action.
    """
    games, seed = whole_number("games", games, 1, MAX_GAMES), whole_number("seed", seed, 0)
    if not (listed(player) and listed(against)):
        raise InputError("A list of players is empty. Give one player for each seed.")
    loaded, (table,) = load_match([*listed(player), *listed(against)], [opponents], rules)
    both = loaded[: len(listed(player))], loaded[len(listed(player)) :]
    first, second = (_seeds_of(given, players) for given, players in zip((player, against), both, strict=True))
    rules = loaded[0].rules
    if not first and not second:
        judge = luck_judge(luck, rules, games)
        pair = [match for one in loaded for match in matches_of([one], table, seed, judge)]
        return _by_sequential_test(_Pair(*pair), games, threads, ray, progress)
    # A single player meets the dice of each seed.
    first, second = first or both[0] * len(second), second or both[1] * len(first)
    judge = luck_judge(luck, rules, games * len(first + second))
    matches = [*matches_of(first, table, seed, judge), *matches_of(second, table, seed, judge)]
    results, (name, other) = results_of(matches, games, threads, ray, progress), map(names_of, both)
    return _of_methods(over_seeds(name, results[: len(first)]), over_seeds(other, results[len(first) :]))


def _seeds_of(given: Any, players: list[LoadedPlayer]) -> list[LoadedPlayer]:
    """The runs of a method. Empty for a single player."""
    if not isinstance(given, list | tuple) and not is_sweep(players[0]):
        return []
    require_each_once([key_of(one) for one in listed(given)])
    seeds = seeds_in(players)
    if reason := why_not_seeds(seeds) if len(seeds) > 1 else f"{names_of(players)} has only one.":
        raise InputError(f"A method is compared over two or more independent seeds. {reason} Or name a single player.")
    warn_of_unfinished(seeds)
    return seeds


def _of_methods(first: MatchResult, second: MatchResult) -> Comparison:
    """Each method's own interval goes into that of the difference, which so holds however unequal their spreads are."""
    difference, interval = weighted_sum([1, -1], [sharpest(first), sharpest(second)])
    chance = chance_of_beating(*([sharpest(run)[0] for run in method.by_seed] for method in (first, second)))
    games = first.by_seed[0].games
    return Comparison(verdict_of(interval), difference, interval, ERROR_RATE, games, first, second, *chance)


def _by_sequential_test(pair: _Pair, games: int, threads: int | None, ray: bool | str, progress: bool) -> Comparison:
    tallies, differences, so_far = [Tally(match) for match in pair], Sums(), LuckSums()
    with (
        open_workers(threads, ray) as workers,
        progress_bar("Comparing", progress) as report,
        contextlib.closing(workers.map(_play_both, pair, chunks(games))) as played,
    ):
        for first, second in played:
            tallies[0].add(first)
            tallies[1].add(second)
            won, sizes = first.by_deal(first.won.astype(float) - second.won)
            add_adjusted(differences, so_far, won, sizes, first.by_deal(first.luck - second.luck)[0])
            interval = sequential_interval(differences)
            report(differences.games / games, f"{interval[0]:+.2%} to {interval[1]:+.2%}")
            if verdict_of(interval) != "undecided":
                break
    own, other = (tally.result() for tally in tallies)
    return Comparison(verdict_of(interval), differences.mean, interval, ERROR_RATE, differences.games, own, other)


def verdict_of(interval: Interval) -> Verdict:
    return "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "undecided"


class _Pair(NamedTuple):
    """The two players' matches."""

    first: Match
    second: Match

    @property
    def thread_safe(self) -> bool:
        return self.first.thread_safe and self.second.thread_safe


def _play_both(pair: _Pair, numbers: range) -> tuple[Chunk, Chunk]:
    return play_chunk(pair.first, numbers), play_chunk(pair.second, numbers)
