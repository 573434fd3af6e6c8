"""Whole games between players, many at once, with every roll handed to a watcher."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .engine.dice import keys_of
from .engine.games import play_logged, seated_games
from .engine.layout import NOBODY
from .engine.loop import RollLog, empty_log, is_full
from .engine.tables import seat_spacings, tables_for
from .players.loading import Resolver, rules_for
from .players.pools import Choosers
from .rules import Rules
from .states import Moves, States
from .util.checks import MAX_BATCH, InputError, shown, whole_number
from .util.seeds import Seeds, game_seeds
from .util.threads import stop_if_unwanted


class Rolls(NamedTuple):
    """Some of the rolls of `play_games`, passes and forced moves included. Each game's come in order.

    Attributes:
        states: The position of each roll, with its die cast.
        actions: int64 [m]: what was played there, or `PASS`.
        moves: What each of those did, as `states.moves(actions)` tells it.
        game: int64 [m]: its game, as a row of the `PlayedGames`.
        seat: int64 [m]: the player number that the first of `players` has in that game.
    """

    states: States
    actions: np.ndarray
    moves: Moves
    game: np.ndarray
    seat: np.ndarray


class PlayedGames(NamedTuple):
    """How the games of `play_games` went.

    Attributes:
        winner: int64 [n]: the side that won.
        seat: int64 [n]: the player number that the first of `players` had. Its side is `seat % rules.sides`.
        beginner: int64 [n]: the player who cast the first die.
        names: Strings [n, players]: who played as each player number. For a pool, the player that was drawn.
    """

    winner: np.ndarray
    seat: np.ndarray
    beginner: np.ndarray
    names: np.ndarray


def play_games(
    players: Any,
    rules: Rules | None = None,
    games: int | range = 1000,
    seed: Seeds = None,
    *,
    rotations: int = 1,
    watch: Callable[[Rolls], object] | None = None,
) -> PlayedGames:
    """Play games to their end, on the calling thread. `evaluate` is built on this.

    Scripted players run in compiled code. Any other is asked about all waiting games at once, and only when it
    has a choice.

    Args:
        players: A list with a player for each seat, in turn order, or one player for all. Each is anything that
            `load_player` takes. Where the seats are unevenly spaced some are better than others, so a list gives a
            warning unless `rotations` evens that out.
        rules: The rules; by default those of `rules_for(players)`.
        games: How many games, or a `range` of game numbers, to play a long match in parts.
        seed: One seed, which is spread over the games' numbers as in a `GameBatch`; or a list with one for each set
            of dice that this call plays. By default the dice are unpredictable.
        rotations: How many games in a row share their dice. The players move on by one seat from each to the
            next, so with `rules.players` everyone gets every seat's dice.
        watch: A function that is called with `Rolls`, a few thousand at a time, until it has seen all.

    Raises:
        InputError: An argument is not as described.
        PlayerError: A user's player failed or chose an illegal action.
    """
    is_list = isinstance(players, list | tuple)
    rules = rules_for(players if is_list else [players]) if rules is None else rules
    resolver = Resolver(rules, load_once=True)
    if is_list and len(players) != rules.players:
        raise InputError(f"{rules!r} needs a list of {rules.players} players, or a single one, not {len(players)}.")
    if watch is not None and not callable(watch):
        raise InputError(f"watch must be a function of Rolls, not {shown(watch)}.")
    seated = [resolver.load(player) for player in (players if is_list else [players] * rules.players)]
    seated[0]._require_no_coalition()
    choosers = Choosers(seated)
    dice, seat = np.divmod(_numbers(games), whole_number("rotations", rotations, 1, rules.players))
    seeds = game_seeds(seed, int(dice[-1] - dice[0]) + 1, int(dice[0]), "set of dice")
    if is_list and rotations % seat_spacings(rules):
        warnings.warn(
            f"The seats of {rules!r} are unevenly spaced, and some win more often than others. With "
            f"rotations={rotations}, these players' win rates cannot be compared with an equal share. Give "
            f"rotations={rules.players}, so that each plays every seat.",
            stacklevel=2,
        )
    records = seated_games(rules, keys_of(seeds)[dice - dice[0]], seat, choosers.lineup)
    beginner = records["player"].astype(np.int64)
    _play_out(rules, records, choosers, watch)
    offsets = (np.arange(rules.players) - seat[:, None]) % rules.players
    names = choosers.names[offsets, records["chooser"][:, : rules.players]]
    return PlayedGames(records["winner"].astype(np.int64), seat, beginner, names)


def _numbers(games: int | range) -> np.ndarray:
    """The number of each game to play."""
    if not isinstance(games, range):
        return np.arange(whole_number("games", games, 1, MAX_BATCH))
    if games.step != 1 or not 0 <= games.start < games.stop <= min(games.start + MAX_BATCH, 2**62):
        raise InputError(f"A range of games must count up by one from 0 or more, for 1 to {MAX_BATCH:,}, not {games}.")
    return np.arange(games.start, games.stop)


def _play_out(rules: Rules, games: np.ndarray, choosers: Choosers, watch: Callable[[Rolls], object] | None) -> None:
    """Play `games` to their end: in the loop as far as it goes, then by asking the Python players, and so on."""

    def hand_over(log: RollLog) -> None:
        if watch and (used := log.used[0]):
            states, moves = States._around(rules, log.positions[:used]), Moves(*log.moves[:, :used])
            watch(Rolls(states, log.actions[:used], moves, log.rows[:used], log.seats[:used]))

    tables, rows, log = tables_for(rules), np.arange(len(games)), empty_log()
    while len(rows):
        stop_if_unwanted()
        done = 0
        while done < len(rows):
            done += play_logged(tables, games, rows[done:], log)
            if is_full(log):
                hand_over(log)
                log = empty_log()
        rows = rows[games["winner"][rows] == NOBODY]
        choosers.ask(games, rows)
    hand_over(log)
