"""Who plays in a match.

Whose values judge luck: what a roll was worth above the average roll. Its mean is zero for any values.

Play one chunk of a match and count what happened. This is the unit of work for threads and for Ray.

A deal is one set of dice for every seat. It is played once for each rotation of the lineup.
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


class Lineup(NamedTuple):
    """Players in turn order. The first, with its side, is the one being judged."""

    rules: Rules
    players: tuple[LoadedPlayer, ...]
    rotations: int  # games on the same dice: the players move on by one seat from each to the next


def lineup_of(player: Any, opponents: Any, rules: Rules) -> Lineup:
    """With one opponent for all other sides, one for each other side, or one for each other seat."""
    judged, named = load_player(player, rules), listed(opponents)
    others = fill_seats(named[0] if len(named) == 1 else named, rules, partner=judged)
    return Lineup(rules, (judged, *others), rules.players if len(named) == len(others) else rules.sides)


# The most games in one call, by players, for which "auto" takes the values of champion-v1: a second or two of work.
# They are only a little sharper than those of race, which take a twentieth of the time.
_CHAMPION_GAMES = {2: 2_000, 4: 400, 6: 100}


class _FunctionValues(ValuePlayer):
    """From marbles [position, player, marble] and who is to roll [position] to chances [position, side]."""

    def __init__(self, function: Callable[[np.ndarray, np.ndarray], Any], rules: Rules, name: str) -> None:
        super().__init__(lambda states: function(states.marbles, states.player), rules, name=name, check_range=False)

    def luck(self, states: States, side: Any) -> np.ndarray:
        try:
            return super().luck(states, side)
        except PlayerError as error:  # it is an argument and no player, so callers expect a ValueError
            raise InputError(
                f"The estimate {error}\nA function is called with marbles and who is to roll. If it takes States, "
                "pass ValuePlayer(function, rules), or an object with a values(states) method."
            ) from error


def luck_judge(luck: Any, rules: Rules, games: int) -> ValuePlayer | None:
    word = luck.strip().lower() if isinstance(luck, str) else None
    if word in ("none", "auto", "race"):
        warn_if_hidden(luck, "the built-in luck estimate")
    if luck is None or word == "none":
        return None
    if word in ("auto", "race"):
        affordable = word == "auto" and V1 in player_names(rules) and games <= _CHAMPION_GAMES.get(rules.players, 0)
        champion = "champion" if rules in V1_FILES else V1
        return require_values(make_player(champion if affordable else "race", rules))
    name = None
    if word is not None and not path_exists(luck):
        if is_import_path(luck):
            name, luck = luck, import_object(luck)
        elif word.isalpha() and word not in player_names():
            known = ("auto", "race", "none", "champion", "perfect")
            raise InputError(f"Unknown luck estimate {luck!r}. {nearest(luck, known)}")
    player = load_player(luck, rules, name=name)
    if not isinstance(player, ValuePlayer) and callable(luck) and not hasattr(luck, "choose"):
        return _FunctionValues(luck, rules, player.name)
    return require_values(player)


def require_values(player: LoadedPlayer) -> ValuePlayer:
    if not isinstance(player, ValuePlayer):
        raise InputError(
            f"{player.name} has no values to judge by. Use race, champion, a value network, or an object with "
            "a values(states) method."
        )
    return player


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
