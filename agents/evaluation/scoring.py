"""Play a match and score its games: who won, how lucky the dice were, and what happened on the way.

A deal is one set of dice for every seat. It is played once for each rotation of the lineup. A chunk is some games of a
match, and is the unit of work for threads and for Ray.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from aggravation_env import (
    Board,
    InputError,
    LoadedPlayer,
    PlayedGames,
    PlayerError,
    Record,
    Rolls,
    Rules,
    States,
    ValuePlayer,
    fill_seats,
    load_player,
    make_player,
    play_games,
    player_names,
)
from aggravation_env.formats.checkpoint import V1, V1_FILES
from aggravation_env.formats.runs import warn_if_hidden
from aggravation_env.util.checks import listed, nearest
from aggravation_env.util.files import path_exists
from aggravation_env.util.imports import import_object, is_import_path

from .replies import replies_so_far
from .statistics import LuckSums

CHUNK = 1920  # games; a multiple of every number of rotations, and the same for any number of workers
# What a chunk counts, under the names that the averages have in a result.
COUNTS = ("mean_rolls", "aggravations_given", "aggravations_taken", "star_hops", "center_entries")
# The most games in one call, by players, for which "auto" takes the values of champion-v1: a second or two of work.
# They are only a little sharper than those of race, which take a twentieth of the time.
_CHAMPION_GAMES = {2: 2_000, 4: 400, 6: 100}


class Lineup(NamedTuple):
    """Players in turn order. The first, with its side, is judged, unless the coalition against it is."""

    rules: Rules
    players: tuple[LoadedPlayer, ...]
    rotations: int  # games on the same dice: the players move on by one seat from each to the next
    judges_coalition: bool = False

    @property
    def has_unlike_rivals(self) -> bool:
        sides = self.rules.sides
        return len({self.players[side::sides] for side in range(1, sides)}) > 1


def lineup_of(player: LoadedPlayer, opponents: Any, rules: Rules) -> Lineup:
    """Seat `player` with one opponent for all other sides, one for each other side, or one for each other seat.

    A coalition takes all sides but one, which its opponent plays.
    """
    given = listed(opponents)
    others = fill_seats(given[0] if len(given) == 1 else given, rules, partner=player)
    if not player.is_coalition:
        return Lineup(rules, (player, *others), rules.players if len(given) == len(others) else rules.sides)
    if len(set(others) - {player}) != 1:
        raise InputError(f"{player.name} is a coalition, which plays against one side. Give it a single opponent.")
    return Lineup(rules, (others[0], *fill_seats(player, rules, partner=others[0])), rules.sides, True)


@dataclasses.dataclass(frozen=True)
class Match:
    """All that fixes a match's games, and what to note about them."""

    lineup: Lineup
    seed: int  # already derived for its purpose
    luck: ValuePlayer | None = None
    keep_records: bool = False
    every_side: bool = False  # judge all sides' luck, and not only the first's. That takes a sixth longer
    given_seed: int = 0  # what `seed` was derived from. It is only reported

    @property
    def thread_safe(self) -> bool:
        return all(player.thread_safe for player in (*self.lineup.players, self.luck) if player)

    def play(self, numbers: range, watch: Callable[[Rolls], None]) -> PlayedGames:
        rules, players, rotations, _ = self.lineup
        # Published results rest on these dice: deal `i` takes `seed + i`.
        deals = range(self.seed + numbers.start // rotations, self.seed + (numbers.stop - 1) // rotations + 1)
        seated = players if len(set(players)) > 1 else players[0]  # who needs no rotation, even in uneven seats
        return play_games(seated, rules, numbers, deals, rotations=rotations, watch=watch)


class Chunk(NamedTuple):
    """How some games went for the judged player. Each field but `counts` and `replies` has one entry for each game."""

    won: np.ndarray
    luck: np.ndarray
    seat: np.ndarray  # of the lineup's first player
    beginner: np.ndarray  # how many places to the left of that
    winner: np.ndarray  # and likewise how many sides
    lucks: np.ndarray  # [game, side], in that order. Without `every_side` it has only the first
    counts: np.ndarray  # the totals of `COUNTS`
    kept: list[tuple[list[str], np.ndarray]]  # with `keep_records`: the players' names, and rows of die and action
    replies: np.ndarray  # for each of the lineup's players, as in `replies_so_far`

    def by_deal(self, scores: np.ndarray, rows: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """The total of `scores` and the number of games, for each deal. Only the games `rows` count."""
        deals = (np.cumsum(self.seat == 0) - 1)[rows]
        return np.bincount(deals, scores[rows]), np.bincount(deals)

    def add_to(self, sums: LuckSums, won: np.ndarray, luck: np.ndarray, rows: Any = slice(None)) -> None:
        """Add each deal's totals of `won` and `luck`, which have an entry for each game."""
        sums.add(*self.by_deal(won, rows), self.by_deal(luck, rows)[0])

    def records(self, rules: Rules) -> Iterator[Record]:
        for (names, rolls), beginner in zip(self.kept, (self.seat + self.beginner) % rules.players, strict=True):
            yield Record.from_actions(rules, names, beginner, *rolls.T.tolist())


def chunks(games: int) -> Iterator[range]:
    """The numbers of the games in each chunk of a match."""
    return (range(start, min(start + CHUNK, games)) for start in range(0, games, CHUNK))


def play_chunk(match: Match, numbers: range) -> Chunk:
    rules, turned = match.lineup.rules, match.lineup.judges_coalition
    lucks = np.zeros((rules.sides if match.every_side else 1, len(numbers)))
    counts, logged, side_of = np.zeros(len(COUNTS), np.int64), [], np.arange(rules.players) % rules.sides

    def watch(rolls: Rolls) -> None:
        counts[:] += _counts(rolls, side_of, turned)
        if match.luck:
            found = match.luck.luck(rolls.states, None if match.every_side else side_of.take(rolls.seat))
            for sums, of_side in zip(lucks, np.atleast_2d(found.T), strict=True):
                sums += np.bincount(rolls.game, of_side, len(numbers))
        if match.keep_records:
            logged.append(np.column_stack([rolls.game, rolls.states.roll, rolls.actions]).astype(np.int16))

    before = replies_so_far(match.lineup.players)
    games, kept = match.play(numbers, watch), []
    replies = replies_so_far(match.lineup.players) - before
    if logged:
        rows = np.concatenate(logged)
        by_game = np.split(rows[np.argsort(rows[:, 0], kind="stable"), 1:], np.cumsum(np.bincount(rows[:, 0]))[:-1])
        kept = list(zip(games.names.tolist(), by_game, strict=True))
    beginner, winner = (games.beginner - games.seat) % rules.players, (games.winner - games.seat) % rules.sides
    lucks = np.take_along_axis(lucks.T, (games.seat[:, None] + np.arange(len(lucks))) % len(lucks), axis=1)
    won, luck = (winner != 0, -lucks[:, 0]) if turned else (winner == 0, lucks[:, 0])
    return Chunk(won, luck, games.seat, beginner, winner, lucks, counts, kept, replies)


def _counts(rolls: Rolls, side_of: np.ndarray, of_coalition: bool) -> list[int]:
    """The `COUNTS` of some rolls."""

    def of_judged_side(players: np.ndarray, rows: np.ndarray) -> int:
        own = int(np.count_nonzero(side_of.take(players.take(rows)) == side_of.take(rolls.seat.take(rows))))
        return len(rows) - own if of_coalition else own

    moves, center = rolls.moves, Board(rolls.states.rules).center
    hits, hops, centers = map(np.flatnonzero, (moves.aggravates >= 0, moves.hops > 0, moves.target == center))
    return [
        len(rolls.actions),
        of_judged_side(moves.owner, hits),
        of_judged_side(moves.aggravates, hits),
        of_judged_side(moves.owner, hops),
        of_judged_side(moves.owner, centers),
    ]


def luck_judge(luck: Any, rules: Rules, games: int) -> ValuePlayer | None:
    """The value player that the argument `luck` of `evaluate` stands for, in a call that plays that many games."""
    if not isinstance(luck, str):
        return None if luck is None else _judge_of(luck, rules, None)
    word = luck.strip().lower()
    if word in ("none", "auto", "race"):
        warn_if_hidden(luck, "the built-in luck estimate")
        if word == "auto" and V1 in player_names(rules) and games <= _CHAMPION_GAMES.get(rules.players, 0):
            return require_values(make_player("champion" if rules in V1_FILES else V1, rules))
        return None if word == "none" else require_values(make_player("race", rules))
    if not path_exists(luck):
        if is_import_path(luck):
            return _judge_of(import_object(luck), rules, luck)
        if word.isalpha() and word not in player_names():
            known = ("auto", "race", "none", "champion", "perfect")
            raise InputError(f"Unknown luck estimate {luck!r}. {nearest(luck, known)}")
    return require_values(load_player(luck, rules))


def _judge_of(estimate: Any, rules: Rules, name: str | None) -> ValuePlayer:
    """An object's `values` judge if it has that method. Any other callable is a function of marbles."""
    has_values = not isinstance(estimate, LoadedPlayer) and hasattr(estimate, "values")
    if callable(estimate) and not has_values:
        return _FunctionValues(estimate, rules, name or getattr(estimate, "__name__", type(estimate).__name__))
    return require_values(load_player(estimate, rules, name=name, method="values" if has_values else None))


class _FunctionValues(ValuePlayer):
    """A function from marbles [position, player, marble] and who is to roll [position] to chances [position, side]."""

    def __init__(self, function: Callable[[np.ndarray, np.ndarray], Any], rules: Rules, name: str) -> None:
        super().__init__(lambda states: function(states.marbles, states.player), rules, name=name, check_range=False)

    def luck(self, states: States, side: Any = None) -> np.ndarray:
        try:
            return super().luck(states, side)
        except PlayerError as error:  # it is an argument, and no player
            raise InputError(
                f"The estimate {error}\nA function is called with marbles and who is to roll. If it takes States, "
                "pass ValuePlayer(function, rules), or an object with a values(states) method."
            ) from error


def require_values(player: LoadedPlayer) -> ValuePlayer:
    if not isinstance(player, ValuePlayer):
        raise InputError(
            f"{player.name} has no values to judge by. Use race, champion, a value network, or an object with "
            "a values(states) method."
        )
    return player
