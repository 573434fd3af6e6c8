"""Is one player better than another? Both play the same dice until a sequential test decides."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Literal, NamedTuple

from aggravation_env.checks import whole_number
from aggravation_env.rules import Rules, require_rules

from ..players.loading import PlayerSpec, rules_for
from ..progress import progress_bar
from ..seeds import Use, derive_seed
from ..workers import open_workers
from .luck import LuckSpec, estimator_for
from .matches import MAX_GAMES, OpponentSpec, listed, seat_players
from .results import MatchResult, Reportable, Tally
from .scoring import Match, Stretch, play_stretch, stretches
from .statistics import ERROR_RATE, Interval, Sums, sequential_interval

Verdict = Literal["better", "worse", "undecided"]


@dataclasses.dataclass(frozen=True)
class Comparison(Reportable):
    verdict: Verdict
    difference: float  # the player's win rate less the other's, luck-adjusted if there is an estimate
    interval: Interval  # valid although the test chose when to stop
    error_rate: float
    games: int  # played by each
    player: MatchResult
    against: MatchResult


class _Pair(NamedTuple):
    first: Match
    second: Match

    @property
    def _thread_safe(self) -> bool:
        return self.first._thread_safe and self.second._thread_safe


def _play_both(pair: _Pair, numbers: range) -> tuple[Stretch, Stretch]:
    return play_stretch(pair.first, numbers), play_stretch(pair.second, numbers)


def verdict_of(interval: Interval) -> Verdict:
    return "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "undecided"


def compare(
    player: PlayerSpec,
    against: PlayerSpec,
    opponents: OpponentSpec = "expert",
    rules: Rules | None = None,
    games: int = 200_000,
    seed: int = 0,
    *,
    luck: LuckSpec = "auto",
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
) -> Comparison:
    """Let both play `opponents` on the same dice, for at most `games` games each."""
    games, dice = whole_number("games", games, 1, MAX_GAMES), derive_seed(seed, Use.EVALUATION)
    rules = rules_for([player, against, *listed(opponents)]) if rules is None else require_rules(rules)
    tables = [seat_players(entrant, opponents, rules) for entrant in (player, against)]
    estimator = estimator_for(luck, rules, games)
    pair = _Pair(*(Match(table, dice, estimator) for table in tables))
    tallies, differences = [Tally(match) for match in pair], Sums()
    with (
        open_workers(threads, ray) as workers,
        progress_bar("Comparing", progress) as report,
        contextlib.closing(workers.map(_play_both, pair, stretches(games))) as played,
    ):
        for first, second in played:
            tallies[0].add(first)
            tallies[1].add(second)
            differences.add(*first.by_deal((first.won - first.luck) - (second.won - second.luck)))
            interval = sequential_interval(differences)
            report(differences.games / games, f"{interval[0]:+.2%} to {interval[1]:+.2%}")
            if verdict_of(interval) != "undecided":
                break
    results = [tally.result(seed) for tally in tallies]
    return Comparison(verdict_of(interval), differences.mean, interval, ERROR_RATE, differences.games, *results)
