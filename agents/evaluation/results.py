"""The result of a match, gathered chunk by chunk in constant memory."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from aggravation_env import LoadedPlayer, Rules
from aggravation_env.util.reporting import Reportable

from .replies import Replies
from .scoring import COUNTS, Chunk, Match
from .statistics import (
    Estimate,
    Interval,
    LuckSums,
    Sums,
    adjusted_interval,
    efficiency,
    interval_over_seeds,
    rate_interval,
)


@dataclasses.dataclass(frozen=True)
class Share:
    """The judged player's results in a part of the games."""

    games: int
    wins: int
    win_rate: float | None
    interval: Interval


@dataclasses.dataclass(frozen=True)
class Rate:
    """How often one player's side has won."""

    player: str = dataclasses.field(compare=False)  # the result that holds it has the names too
    games: int
    wins: int
    win_rate: float
    interval: Interval
    adjusted_win_rate: float | None
    adjusted_interval: Interval | None


def rate_of(player: str, wins: Sums, adjusted: Sums | None) -> Rate:
    plain = player, wins.games, round(wins.total), wins.mean, rate_interval(wins)
    if adjusted is None:
        return Rate(*plain, None, None)
    low, high = adjusted_interval(wins, adjusted)
    return Rate(*plain, min(high, max(low, adjusted.mean)), (low, high))


def sharpest(result: Rate | MatchResult) -> Estimate:
    """The adjusted win rate and its interval or, if no luck was taken out, the plain ones."""
    rate, interval = result.adjusted_win_rate, result.adjusted_interval
    if interval is None:
        rate, interval = result.win_rate, result.interval
    assert rate is not None and interval is not None
    return rate, interval


@dataclasses.dataclass(frozen=True)
class MatchResult(Reportable):
    """What `evaluate` found. All intervals are 95%. Counts are those of the player's side, for each game.

    A coalition that is judged wins if any of its sides does. Then `opponents` and `settings` have its one opponent
    once, and `by_seat`, `by_beginner` and `by_player` count from that.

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
        plain_games_per_game: How many independent, unadjusted games are as precise as one of these. None if
            too few games tell.
        by_seat: For each seat that the player took: `games`, `wins`, `win_rate` and `interval`.
        by_beginner: The same when the player began, and then when each player to its left did.
        by_player: For the judged player and then each to its left, from the same games: its name as `player`, and
            its side's `games`, `wins`, `win_rate`, `interval`, `adjusted_win_rate` and `adjusted_interval`.
        mean_rolls: The length of a game, in rolls of all players.
        aggravations_given: How many marbles the side sent to Base.
        aggravations_taken: How many of its marbles were sent there.
        star_hops: How many of its moves hopped.
        center_entries: How many entered the center.
        settings: The `settings` of the player in each seat. A `text.TextPlayer` also has "replies" there: their
            "count" in all its seats, how many were "unreadable", the "unreadable_share", and what was "played_instead".
        by_seed: For a sweep or a list of players, the `MatchResult` of each; else empty. The rates above are then
            their means, the intervals are over them, `games` and `wins` are totals, and `settings` are the first's.
        no_mean: Why those players are not independent seeds, if they are not; else None. The rates and intervals above
            are then None, and `by_seat`, `by_beginner` and `by_player` are empty.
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
    by_player: tuple[Rate, ...]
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
        self._match, self._judged = match, LuckSums()
        self._by_side = [LuckSums() for _ in range(match.lineup.rules.sides)]
        self._by_seat = [Sums() for _ in range(match.lineup.rotations)]
        self._by_beginner = [Sums() for _ in match.lineup.players]
        self._counts, self._replies = np.zeros(len(COUNTS), np.int64), Replies()

    def add(self, chunk: Chunk) -> None:
        chunk.add_to(self._judged, chunk.won, chunk.luck)
        for side, sums in enumerate(self._by_side):
            chunk.add_to(sums, chunk.winner == side, chunk.lucks[:, side if self._match.every_side else 0])
        self._counts += chunk.counts
        self._replies.add(self._match.lineup.players, chunk.replies)
        # A deal has at most one game in each of these parts, so their games are independent.
        for parts, part_of in ((self._by_seat, chunk.seat), (self._by_beginner, chunk.beginner)):
            for number, part in enumerate(parts):
                won = chunk.won[part_of == number].astype(float)
                part.add(won, np.ones(len(won)))

    def result(self) -> MatchResult:
        (rules, seats, _, is_coalition), judge, wins = self._match.lineup, self._match.luck, self._judged.plain()
        players = seats[1::-1] if is_coalition else seats

        def rate(player: LoadedPlayer, sums: LuckSums) -> Rate:
            return rate_of(player.name, sums.plain(), sums.adjusted() if judge else None)

        return MatchResult(
            **vars(rate(players[0], self._judged)),
            opponents=tuple(player.name for player in players[1:]),
            rules=rules,
            seed=self._match.given_seed,
            equal_share=1 - 1 / rules.sides if is_coalition else 1 / rules.sides,
            luck=judge.name if judge else None,
            plain_games_per_game=efficiency(wins, self._judged.adjusted()),
            by_seat=tuple(map(_share, self._by_seat)),
            by_beginner=tuple(map(_share, self._by_beginner)),
            by_player=tuple(map(rate, seats, itertools.cycle(self._by_side))),
            settings=tuple(map(self._replies.settings, players)),
            **dict(zip(COUNTS, (self._counts / wins.games).tolist(), strict=True)),
        )


def _share(wins: Sums) -> Share:
    return Share(wins.games, round(wins.total), wins.mean if wins.games else None, rate_interval(wins))


def over_seeds(name: str, results: Sequence[MatchResult], no_mean: str | None = None) -> MatchResult:
    """One result for several players, from matches of equal length against the same opponents."""

    def of_each_seed(field: str) -> Iterator[tuple[Any, ...]]:
        return zip(*(getattr(result, field) for result in results), strict=True)

    combined: dict[str, Any] = {field: fmean(getattr(result, field) for result in results) for field in COUNTS}
    combined |= vars(_mean_rate(name, results)) | {"player": name, "plain_games_per_game": None}
    combined["opponents"] = tuple(_common(names, name) for names in of_each_seed("opponents"))
    combined["by_player"] = tuple(_mean_rate(name, rates) for rates in of_each_seed("by_player"))
    combined |= {field: tuple(map(_mean_share, of_each_seed(field))) for field in ("by_seat", "by_beginner")}
    if no_mean:
        combined |= dict.fromkeys(["win_rate", "interval", "adjusted_win_rate", "adjusted_interval"])
        combined |= {"by_seat": (), "by_beginner": (), "by_player": (), "no_mean": no_mean}
    return dataclasses.replace(results[0], by_seed=tuple(results), **combined)


def _common(names: Sequence[str], name_of_all: str) -> str:
    """A seat that each seed takes itself, as its own partner's too, gets the name of them all."""
    return names[0] if len(set(names)) == 1 else name_of_all


def _mean_rate(name: str, parts: Sequence[Rate | MatchResult]) -> Rate:
    rates, intervals = map(list, zip(*map(sharpest, parts), strict=True))
    adjusted = (fmean(rates), interval_over_seeds(rates, intervals)) if parts[0].adjusted_interval else (None, None)
    return Rate(_common([part.player for part in parts], name), *vars(_mean_share(parts)).values(), *adjusted)


def _mean_share(parts: Sequence[Share | Rate | MatchResult]) -> Share:
    """The mean rate of several seeds in the same part of their games, with its interval over the seeds."""
    played = [part for part in parts if part.games]
    if not played:
        return _share(Sums())
    rates = [part.wins / part.games for part in played]
    interval = interval_over_seeds(rates, [part.interval or (0, 1) for part in played])
    return Share(sum(part.games for part in parts), sum(part.wins for part in parts), fmean(rates), interval)
