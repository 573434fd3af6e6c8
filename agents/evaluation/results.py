"""The result of a match, gathered stretch by stretch in constant memory."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from aggravation_env.engine.observations import OBSERVATIONS
from aggravation_env.players.base import BatchPlayer
from aggravation_env.rules import Rules

from .scoring import CENTERS, COUNTS, GIVEN, HOPS, ROLLS, TAKEN, Match, Stretch
from .statistics import Interval, Sums, adjusted_interval, rate_interval


class Reportable:
    def to_dict(self: Any) -> dict[str, Any]:
        """The result as `--json` prints it."""
        return dataclasses.asdict(self)


@dataclasses.dataclass(frozen=True)
class Share:
    """The judged player's results in a part of the games."""

    games: int
    wins: int
    win_rate: float | None
    interval: Interval


@dataclasses.dataclass(frozen=True)
class MatchResult(Reportable):
    """All intervals are 95%. Counts are the judged side's, for each game."""

    player: str
    opponents: tuple[str, ...]  # the other seats, clockwise
    rules: Rules
    seed: int
    games: int
    wins: int
    win_rate: float
    interval: Interval
    equal_share: float
    luck: str | None  # the estimate behind the adjusted rate
    adjusted_win_rate: float | None
    adjusted_interval: Interval | None
    plain_games_per_game: float | None  # independent, unadjusted games that are as precise as one of these
    by_seat: tuple[Share, ...]
    by_beginner: tuple[Share, ...]  # first when the player began, then when each to its left did
    mean_rolls: float
    aggravations_given: float
    aggravations_taken: float
    star_hops: float
    center_entries: float
    settings: tuple[dict[str, Any], ...]  # how the player of each seat was set up


def settings_of(player: BatchPlayer) -> dict[str, Any]:
    kind = getattr(player, "_kind", None)
    return {
        "name": player.name,
        "observation": None if kind is None else OBSERVATIONS[kind],
        "sample": kind is not None and not player._deterministic,
        "depth": getattr(player, "depth", 0),
    }


class Tally:
    def __init__(self, match: Match) -> None:
        self._match = match
        self._wins, self._adjusted = Sums(), Sums()
        self._by_seat = [Sums() for _ in range(match.table.rotations)]
        self._by_beginner = [Sums() for _ in match.table.players]
        self._counts = np.zeros(len(COUNTS), np.int64)

    def add(self, stretch: Stretch) -> None:
        self._wins.add(*stretch.by_deal(stretch.won))
        self._adjusted.add(*stretch.by_deal(stretch.won - stretch.luck))
        self._counts += stretch.counts
        # A deal has at most one game in each of these parts, so their games are independent.
        for parts, part_of in ((self._by_seat, stretch.seat), (self._by_beginner, stretch.beginner)):
            for number, part in enumerate(parts):
                won = stretch.won[part_of == number].astype(float)
                part.add(won, np.ones(len(won)))

    def result(self, seed: int) -> MatchResult:
        table, estimator, wins = self._match.table, self._match.estimator, self._wins
        per_game = (self._counts / wins.games).tolist()
        spread, plain = self._adjusted.spread, wins.total * (1 - wins.mean)
        return MatchResult(
            player=table.players[0].name,
            opponents=tuple(player.name for player in table.players[1:]),
            rules=table.rules,
            seed=int(seed),
            games=wins.games,
            wins=round(wins.total),
            win_rate=wins.mean,
            interval=rate_interval(wins),
            equal_share=1 / table.rules.sides,
            luck=estimator.name if estimator else None,
            adjusted_win_rate=min(1.0, max(0.0, self._adjusted.mean)) if estimator else None,
            adjusted_interval=adjusted_interval(self._adjusted) if estimator else None,
            plain_games_per_game=plain / spread if plain and spread > 1e-6 else None,
            by_seat=tuple(map(_share, self._by_seat)),
            by_beginner=tuple(map(_share, self._by_beginner)),
            mean_rolls=per_game[ROLLS],
            aggravations_given=per_game[GIVEN],
            aggravations_taken=per_game[TAKEN],
            star_hops=per_game[HOPS],
            center_entries=per_game[CENTERS],
            settings=tuple(map(settings_of, table.players)),
        )


def _share(wins: Sums) -> Share:
    return Share(wins.games, round(wins.total), wins.mean if wins.games else None, rate_interval(wins))
