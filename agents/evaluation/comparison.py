"""Is one player better than another? Both play the same dice until a sequential test decides."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Literal, NamedTuple

from aggravation_env import InputError, Rules
from aggravation_env.util.checks import whole_number
from aggravation_env.util.reporting import Reportable, progress_bar

from ..seeds import Purpose, derive_seed
from ..workers import open_workers
from .matches import MAX_GAMES, load_match
from .results import MatchResult, Tally
from .scoring import Chunk, Match, chunks, lineup_of, luck_judge, play_chunk
from .several_seeds import is_sweep
from .statistics import ERROR_RATE, Interval, LuckSums, Sums, add_adjusted, sequential_interval

Verdict = Literal["better", "worse", "undecided"]
_NO_SEEDS = "A comparison is of single players, and not of seeds. Name one run, or evaluate the seeds alone."


@dataclasses.dataclass(frozen=True)
class Comparison(Reportable):
    """What `compare` found.

    Attributes:
        verdict: Whether the player is "better" or "worse" than the other, or "undecided".
        difference: The player's win rate less the other's, with the luck taken out unless that was turned off.
            Luck has a weight of its own here, so this can differ a little from that of the two adjusted rates.
        interval: The 95% interval for the difference. It holds although the test chose when to stop.
        error_rate: The chance of a verdict between equal players.
        games: How many games each played.
        player: The player's `MatchResult`.
        against: The other's.
    """

    verdict: Verdict
    difference: float
    interval: Interval
    error_rate: float
    games: int
    player: MatchResult
    against: MatchResult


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
        player: Anything that `load_player` takes.
        against: The player to compare it with.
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
    games, dice = whole_number("games", games, 1, MAX_GAMES), derive_seed(seed, Purpose.EVALUATION)
    if isinstance(player, list | tuple) or isinstance(against, list | tuple):
        raise InputError(_NO_SEEDS)
    both, (table,) = load_match([player, against], [opponents], rules)
    if any(map(is_sweep, both)):
        raise InputError(_NO_SEEDS)
    rules = both[0].rules
    judge = luck_judge(luck, rules, games)
    pair = _Pair(*(Match(lineup_of(one, table, rules), dice, judge) for one in both))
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
    results = [tally.result(seed) for tally in tallies]
    return Comparison(verdict_of(interval), differences.mean, interval, ERROR_RATE, differences.games, *results)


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
