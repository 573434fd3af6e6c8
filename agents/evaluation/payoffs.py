"""`payoffs`: each seat's win rate for every line-up of some players."""

from __future__ import annotations

import dataclasses
import itertools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from aggravation_env import InputError, Rules, load_players
from aggravation_env.util.checks import listed, whole_number
from aggravation_env.util.files import PathLike
from aggravation_env.util.reporting import Reportable

from ..identity import require_no_coalition
from ..plots import picture_path, plot_payoffs
from ..seeds import Purpose, derive_seed
from .matches import MAX_GAMES, playing
from .replies import Replies
from .results import rate_of, sharpest
from .scoring import Chunk, Lineup, Match, luck_judge
from .several_seeds import runs_in
from .statistics import LuckSums

MAX_LINE_UPS = 10_000

LineUp = tuple[int, ...]  # for each seat, the number of its player


@dataclasses.dataclass(frozen=True, eq=False)
class PayoffTable(Reportable):
    """What `payoffs` found for k players.

    Attributes:
        players: Their names.
        rules: The rules.
        seed: The seed that was asked for.
        games: How many games each line-up rests on.
        luck: Whose values judged the luck, or None.
        line_ups: How many there are: k to the power of the number of seats.
        played: How many of them had to be played. The others follow by symmetry.
        rates: [k] * seats + [seats]: `rates[1, 0, 0, 0]` has each seat's luck-adjusted win rate with player 1 in
            seat 0 and player 0 in the others. A seat has the rate of its side, and the sides' rates add up to 1.
        intervals: The same with a last axis for the low and the high end of each rate's 95% interval.
        settings: The `settings` of each player.
    """

    players: tuple[str, ...]
    rules: Rules
    seed: int
    games: int
    luck: str | None
    line_ups: int
    played: int
    rates: np.ndarray
    intervals: np.ndarray
    settings: tuple[dict[str, Any], ...]


def payoffs(
    players: Sequence[Any],
    rules: Rules | None = None,
    games: int = 2000,
    seed: int = 0,
    *,
    luck: Any = "auto",
    plot: PathLike | None = None,
    threads: int | None = None,
    ray: bool | str = False,
    progress: bool = False,
) -> PayoffTable:
    """Measure each seat's win rate for every line-up of some players. All line-ups get the same dice.

    Line-ups that differ only by a turn of the table are played once, if that turn keeps the gaps between the seats.

    Args:
        players: A list of anything that `load_player` takes. Each may take any number of seats. A sweep folder
            enters each of its runs.
        rules: The rules; by default those of `rules_for`.
        games: How many games for each line-up.
        seed: Fixes the dice and all random choices.
        luck: As in `evaluate`.
        plot: A .png, .svg or .pdf file in which to draw the table. It needs the `[plot]` extra.
        threads: How many threads to use; by default one for each core. They never change a result.
        ray: True to run on a local Ray, or the address of a cluster.
        progress: Say how many line-ups there are, and show a progress bar, on stderr.

    Raises:
        InputError: An argument is not as described, a player does not fit the rules, or there are over 10,000 line-ups.
        PlayerError: A user's player failed or chose an illegal action.
    """
    games, seed, picture = whole_number("games", games, 1, MAX_GAMES), whole_number("seed", seed, 0), picture_path(plot)
    if not (loaded := runs_in(load_players(listed(players), rules))):
        raise InputError("The list of players is empty. Name those that may take the seats.")
    require_no_coalition(loaded, "a table of payoffs")
    rules = loaded[0].rules
    every = [_Turns(line_up, rules) for line_up in _unlike_line_ups(len(loaded), rules)]
    to_play = [turns for turns in every if turns.unlike_sides > 1]
    line_ups, played = len(loaded) ** rules.players, sum(turns.unlike for turns in to_play)
    judge, dice = luck_judge(luck, rules, games * played), derive_seed(seed, Purpose.EVALUATION)
    if progress:
        print(f"{line_ups:,} line-ups, of which {played:,} are played: {played * games:,} games.", file=sys.stderr)
    lineups = (Lineup(rules, tuple(loaded[one] for one in turns.line_up), turns.count) for turns in to_play)
    matches = [Match(lineup, dice, judge, every_side=True) for lineup in lineups]
    replies = Replies()
    with playing(matches, [games * turns.unlike for turns in to_play], threads, ray, progress) as chunks:
        for number, chunk in chunks:
            to_play[number].add(chunk)
            replies.add(matches[number].lineup.players, chunk.replies)
    cells = np.empty((*[len(loaded)] * rules.players, rules.players, 3))
    for turns in every:
        turns.write(cells)
    names, settings = zip(*((player.name, replies.settings(player)) for player in loaded), strict=True)
    figures = line_ups, played, cells[..., 0].copy(), cells[..., 1:].copy()
    table = PayoffTable(names, rules, seed, games, judge.name if judge else None, *figures, settings)
    if picture:
        plot_payoffs(table, picture)
    return table


def _unlike_line_ups(count: int, rules: Rules) -> list[LineUp]:
    """One of each set of line-ups that are turns of each other."""
    if count**rules.players > MAX_LINE_UPS:
        most = int(MAX_LINE_UPS ** (1 / rules.players) + 1e-9)
        raise InputError(
            f"{count:,} players in {rules.players} seats make {count**rules.players:,} line-ups, which is too many: "
            f"the limit is {MAX_LINE_UPS:,}. Give at most {most} players, or rank them all in a tournament."
        )
    line_ups = itertools.product(range(count), repeat=rules.players)
    return [one for one in line_ups if all(one <= _turned(one, seats) for seats in range(rules.players))]


def _turned(line_up: LineUp, seats: int) -> LineUp:
    return line_up[-seats:] + line_up[:-seats]


def _period(ring: LineUp) -> int:
    return next(seats for seats in range(1, len(ring) + 1) if _turned(ring, seats) == ring)


class _Turns:
    """A line-up and its turns round the table, which one match plays on the same dice.

    Attributes:
        count: How many different line-ups those are.
        unlike: How many of them still differ if seats with the same gaps count as equal.
        unlike_sides: After how many sides a line-up looks the same again. Such sides share a rate.
    """

    def __init__(self, line_up: LineUp, rules: Rules) -> None:
        self.line_up, self.count, self._sides = line_up, _period(line_up), rules.sides
        spacings = _period(tuple(np.diff([*rules.seats, rules.arms]).tolist()))
        self.unlike = math.gcd(self.count, spacings)
        self.unlike_sides = math.gcd(math.lcm(self.count, spacings), rules.sides)
        self._sums = [[LuckSums() for _ in range(self.unlike_sides)] for _ in range(self.unlike)]

    def add(self, chunk: Chunk) -> None:
        for turn, by_side in enumerate(self._sums):
            rows = chunk.seat % self.unlike == turn
            for side, sums in enumerate(by_side):
                luck = chunk.lucks[:, side :: self.unlike_sides].sum(axis=1)
                chunk.add_to(sums, chunk.winner % self.unlike_sides == side, luck, rows)

    def write(self, cells: np.ndarray) -> None:
        """Fill in each turn's seats with their rates and the ends of their intervals."""
        by_turn = [self._figures(by_side) * self.unlike_sides / self._sides for by_side in self._sums]
        for turn in range(self.count):
            sides = (np.arange(len(self.line_up)) - turn) % self.unlike_sides
            cells[_turned(self.line_up, turn)] = by_turn[turn % self.unlike][sides]

    @staticmethod
    def _figures(by_side: list[LuckSums]) -> np.ndarray:
        if len(by_side) == 1:  # all sides are alike, and nothing was played
            return np.ones((1, 3))
        rates, intervals = zip(*(sharpest(rate_of("", sums.plain(), sums.adjusted())) for sums in by_side), strict=True)
        # Each side's luck has a weight of its own, so the rates add up to 1 only within their error.
        shares, (low, high) = np.divide(rates, sum(rates)), np.transpose(intervals)
        return np.column_stack([shares, np.minimum(low, shares), np.maximum(high, shares)])
