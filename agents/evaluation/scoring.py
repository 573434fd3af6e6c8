"""Play one stretch of a match and count what happened. This is the unit of work for threads and for Ray."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aggravation_env.engine.jit import kernel
from aggravation_env.engine.layout import NO_ACTION, NOBODY
from aggravation_env.engine.moves import endpoints, occupant, wide
from aggravation_env.engine.tables import tables_for
from aggravation_env.lookahead import Estimator

from .games import Table
from .luck import luck_of

STRETCH = 1920  # games; a multiple of every number of rotations, and the same for any number of workers
COUNTS = ROLLS, GIVEN, TAKEN, HOPS, CENTERS = range(5)


@dataclasses.dataclass(frozen=True)
class Match:
    table: Table
    seed: int  # already derived for its use
    estimator: Estimator | None = None
    keep_rolls: bool = False

    @property
    def _thread_safe(self) -> bool:
        return all(part._thread_safe for part in (*self.table.players, self.estimator) if part)


class Stretch(NamedTuple):
    """One entry for each game, but `counts`, which is summed over them."""

    won: np.ndarray
    luck: np.ndarray
    seat: np.ndarray
    beginner: np.ndarray  # places to the left of the judged player
    counts: np.ndarray
    rolls: list[np.ndarray]  # if kept: for each game, rows of die and action

    def by_deal(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The total of `scores` and the number of games, for each deal."""
        deals = np.cumsum(self.seat == 0) - 1
        return np.bincount(deals, scores), np.bincount(deals)


def stretches(games: int) -> Iterator[range]:
    return (range(start, min(start + STRETCH, games)) for start in range(0, games, STRETCH))


@kernel
def _count(tables_array: np.ndarray, trace: np.ndarray, counts: np.ndarray) -> None:
    tables = tables_array[0]
    counts[ROLLS] += len(trace)
    for game in trace:
        if game.chosen != NO_ACTION:
            owner, judged = wide(game.owner), tables.side[game.seat]
            source, target = endpoints(tables, game, owner, wide(game.roll), wide(game.chosen))
            victim = occupant(tables, game, owner, target)
            if victim != NOBODY and tables.side[victim] == judged:
                counts[TAKEN] += 1
            if tables.side[owner] == judged:
                counts[GIVEN] += victim != NOBODY
                counts[CENTERS] += target == tables.center
                counts[HOPS] += tables.route_of[game.chosen] > 0 and max(source, target) != tables.center


def play_stretch(match: Match, numbers: range) -> Stretch:
    rules = match.table.rules
    games = match.table.deal(match.seed, numbers)
    beginner = (games["player"].astype(np.int64) - games["seat"]) % rules.players
    luck, counts, kept = np.zeros(len(games)), np.zeros(len(COUNTS), np.int64), []

    def watch(trace: np.ndarray, rows: np.ndarray) -> None:
        _count(tables_for(rules), trace, counts)
        if match.estimator:
            luck[:] += np.bincount(rows, luck_of(match.estimator, trace), len(games))
        if match.keep_rolls:
            kept.append(np.column_stack([rows, trace["roll"], trace["chosen"]]).astype(np.int16))

    match.table.play(games, watch)
    rolls = []
    if kept:
        joined = np.concatenate(kept)
        in_order = joined[np.argsort(joined[:, 0], kind="stable"), 1:]
        rolls = np.split(in_order, np.cumsum(np.bincount(joined[:, 0]))[:-1])
    won = games["winner"] == games["seat"] % rules.sides
    return Stretch(won, luck, games["seat"].copy(), beginner, counts, rolls)
