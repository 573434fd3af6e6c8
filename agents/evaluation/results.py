"""The result of a match, gathered chunk by chunk in constant memory."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from aggravation_env import Rules
from aggravation_env.util.reporting import Reportable

from .scoring import COUNTS, Chunk, Match
from .statistics import Interval, LuckSums, Sums, adjusted_interval, interval_over_seeds, rate_interval


@dataclasses.dataclass(frozen=True)
class Share:
    """The judged player's results in a part of the games."""

    games: int
    wins: int
    win_rate: float | None
    interval: Interval


@dataclasses.dataclass(frozen=True)
class MatchResult(Reportable):
    """What `evaluate` found. All intervals are 95%. Counts are those of the player's side, for each game.

    Attributes:
        player: The judged player's name.
        opponents: The names in the other seats, in turn order.
        rules: The rules.
        seed: The seed that was asked for.
        games: How many games were played.
        wins: How many of them the player's side won.
        win_rate: Wins over games. It is None only with `no_mean`.
        interval: The low and the high end for that rate.
        equal_share: The rate of a player that is as good as its opponents.
        luck: Whose values judged the luck, or None.
        adjusted_win_rate: The win rate with the luck of the dice taken out, or None.
        adjusted_interval: The interval for that rate, or None.
        plain_games_per_game: How many independent, unadjusted games are as precise as one of these, or None.
        by_seat: For each seat that the player took: `games`, `wins`, `win_rate` and `interval`.
        by_beginner: The same when the player began, and then when each player to its left did.
        mean_rolls: The length of a game, in rolls of all players.
        aggravations_given: How many marbles the side sent to Base.
        aggravations_taken: How many of its marbles were sent there.
        star_hops: How many of its moves hopped.
        center_entries: How many entered the center.
        settings: The `settings` of the player in each seat.
        by_seed: For a sweep or a list of players, the `MatchResult` of each; else empty. The rates above are then
            their means, the intervals are over them, `games` and `wins` are totals, and `settings` are the first's.
        no_mean: Why those players are not independent seeds, if they are not; else None. The rates and intervals above
            are then None, and `by_seat` and `by_beginner` are empty.
    """

    player: str
    opponents: tuple[str, ...]
    rules: Rules
    seed: int
    games: int
    wins: int
    win_rate: float | None
    interval: Interval | None
    equal_share: float
    luck: str | None
    adjusted_win_rate: float | None
    adjusted_interval: Interval | None
    plain_games_per_game: float | None
    by_seat: tuple[Share, ...]
    by_beginner: tuple[Share, ...]
    mean_rolls: float
    aggravations_given: float
    aggravations_taken: float
    star_hops: float
    center_entries: float
    settings: tuple[dict[str, Any], ...]
    by_seed: tuple[MatchResult, ...] = ()
    no_mean: str | None = None


class Tally:
    """The running sums of a match."""

    def __init__(self, match: Match) -> None:
        self._match = match
        self._wins, self._luck = Sums(), LuckSums()
        self._by_seat = [Sums() for _ in range(match.lineup.rotations)]
        self._by_beginner = [Sums() for _ in match.lineup.players]
        self._counts = np.zeros(len(COUNTS), np.int64)

    def add(self, chunk: Chunk) -> None:
        won, sizes = chunk.by_deal(chunk.won)
        self._wins.add(won, sizes)
        self._luck.add(won, sizes, chunk.by_deal(chunk.luck)[0])
        self._counts += chunk.counts
        # A deal has at most one game in each of these parts, so their games are independent.
        for parts, part_of in ((self._by_seat, chunk.seat), (self._by_beginner, chunk.beginner)):
            for number, part in enumerate(parts):
                won = chunk.won[part_of == number].astype(float)
                part.add(won, np.ones(len(won)))

    def result(self, seed: int) -> MatchResult:
        lineup, judge, wins = self._match.lineup, self._match.luck, self._wins
        adjusted, plain = self._luck.adjusted(), wins.total * (1 - wins.mean)
        spread = min(adjusted.spread, wins.spread)
        return MatchResult(
            player=lineup.players[0].name,
            opponents=tuple(player.name for player in lineup.players[1:]),
            rules=lineup.rules,
            seed=int(seed),
            games=wins.games,
            wins=round(wins.total),
            win_rate=wins.mean,
            interval=rate_interval(wins),
            equal_share=1 / lineup.rules.sides,
            luck=judge.name if judge else None,
            adjusted_win_rate=min(1.0, max(0.0, adjusted.mean)) if judge else None,
            adjusted_interval=adjusted_interval(wins, adjusted) if judge else None,
            plain_games_per_game=plain / spread if plain and spread > 1e-6 else None,
            by_seat=tuple(map(_share, self._by_seat)),
            by_beginner=tuple(map(_share, self._by_beginner)),
            settings=tuple(player.settings for player in lineup.players),
            **dict(zip(COUNTS, (self._counts / wins.games).tolist(), strict=True)),
        )


def _share(wins: Sums) -> Share:
    return Share(wins.games, round(wins.total), wins.mean if wins.games else None, rate_interval(wins))


def over_seeds(name: str, results: Sequence[MatchResult], no_mean: str | None) -> MatchResult:
    """One result for several players, from matches of equal length against the same opponents."""
    first, whole = results[0], _mean_share(results)
    means = {field: fmean(getattr(result, field) for result in results) for field in COUNTS}
    combined: dict[str, Any] = vars(whole) | means | {"player": name, "plain_games_per_game": None}
    # With teams each seed is its own partner, so that seat gets the name of them all.
    combined["opponents"] = tuple(
        names[0] if len(set(names)) == 1 else name for names in zip(*(one.opponents for one in results), strict=True)
    )
    for field in ("by_seat", "by_beginner"):
        combined[field] = tuple(map(_mean_share, zip(*(getattr(result, field) for result in results), strict=True)))
    if first.luck:
        rates = [result.adjusted_win_rate or 0.0 for result in results]
        combined["adjusted_win_rate"] = fmean(rates)
        combined["adjusted_interval"] = interval_over_seeds(rates, [one.adjusted_interval or (0, 1) for one in results])
    if no_mean:
        combined |= dict.fromkeys(["win_rate", "interval", "adjusted_win_rate", "adjusted_interval"])
        combined |= {"by_seat": (), "by_beginner": (), "no_mean": no_mean}
    return dataclasses.replace(first, by_seed=tuple(results), **combined)


def _mean_share(parts: Sequence[Share | MatchResult]) -> Share:
    """The mean rate of several seeds in the same part of their games, with its interval over the seeds."""
    played = [part for part in parts if part.games]
    if not played:
        return _share(Sums())
    rates = [part.wins / part.games for part in played]
    interval = interval_over_seeds(rates, [part.interval or (0, 1) for part in played])
    return Share(sum(part.games for part in parts), sum(part.wins for part in parts), fmean(rates), interval)
