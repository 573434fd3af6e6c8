"""Play one chunk of a match and count what happened. This is the unit of work for threads and for Ray.

A deal is one set of dice for every seat. It is played once for each rotation of the lineup.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from aggravation_env import Board, PlayedGames, Record, Rolls, Rules, ValuePlayer, play_games

from .lineup import Lineup

CHUNK = 1920  # games; a multiple of every number of rotations, and the same for any number of workers
COUNTS = ROLLS, GIVEN, TAKEN, HOPS, CENTERS = range(5)


@dataclasses.dataclass(frozen=True)
class Match:
    lineup: Lineup
    seed: int  # already derived for its purpose
    luck: ValuePlayer | None = None
    keep_rolls: bool = False

    @property
    def thread_safe(self) -> bool:
        return all(player.thread_safe for player in (*self.lineup.players, self.luck) if player)

    def play(self, numbers: range, watch: Callable[[Rolls], None]) -> PlayedGames:
        rules, players, rotations = self.lineup
        # Published results rest on these dice: deal `i` takes `seed + i`.
        deals = range(self.seed + numbers.start // rotations, self.seed + (numbers.stop - 1) // rotations + 1)
        return play_games(players, rules, numbers, deals, rotations=rotations, watch=watch)


class Chunk(NamedTuple):
    """One entry for each game, but `counts`, which is summed over them."""

    won: np.ndarray
    luck: np.ndarray
    seat: np.ndarray
    beginner: np.ndarray  # places to the left of the judged player
    counts: np.ndarray
    kept: list[tuple[list[str], np.ndarray]]  # if asked for: the players' names, and rows of die and action

    def by_deal(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The total of `scores` and the number of games, for each deal."""
        deals = np.cumsum(self.seat == 0) - 1
        return np.bincount(deals, scores), np.bincount(deals)

    def records(self, rules: Rules) -> Iterator[Record]:
        for (names, rolls), beginner in zip(self.kept, (self.seat + self.beginner) % rules.players, strict=True):
            yield Record.from_actions(rules, names, beginner, *rolls.T.tolist())


def chunks(games: int) -> Iterator[range]:
    return (range(start, min(start + CHUNK, games)) for start in range(0, games, CHUNK))


def _counts(rolls: Rolls) -> list[int]:
    rules, moves = rolls.states.rules, rolls.moves
    side_of = np.arange(rules.players) % rules.sides

    def of_judged_side(players: np.ndarray, rows: np.ndarray) -> int:
        return int(np.count_nonzero(side_of.take(players.take(rows)) == side_of.take(rolls.seat.take(rows))))

    hits, hops, centers = map(
        np.flatnonzero, (moves.aggravates >= 0, moves.hops > 0, moves.target == Board(rules).center)
    )
    return [
        len(rolls.actions),
        of_judged_side(moves.owner, hits),
        of_judged_side(moves.aggravates, hits),
        of_judged_side(moves.owner, hops),
        of_judged_side(moves.owner, centers),
    ]


def play_chunk(match: Match, numbers: range) -> Chunk:
    rules = match.lineup.rules
    luck, counts, logged = np.zeros(len(numbers)), np.zeros(len(COUNTS), np.int64), []
    side_of = np.arange(rules.players) % rules.sides

    def watch(rolls: Rolls) -> None:
        counts[:] += _counts(rolls)
        if match.luck:
            luck[:] += np.bincount(rolls.game, match.luck.luck(rolls.states, side_of.take(rolls.seat)), len(numbers))
        if match.keep_rolls:
            logged.append(np.column_stack([rolls.game, rolls.states.roll, rolls.actions]).astype(np.int16))

    games, kept = match.play(numbers, watch), []
    if logged:
        joined = np.concatenate(logged)
        in_order = joined[np.argsort(joined[:, 0], kind="stable"), 1:]
        kept = list(
            zip(games.names.tolist(), np.split(in_order, np.cumsum(np.bincount(joined[:, 0]))[:-1]), strict=True)
        )
    beginner = (games.beginner - games.seat) % rules.players
    return Chunk(games.winner == side_of[games.seat], luck, games.seat, beginner, counts, kept)
