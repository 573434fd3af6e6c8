"""The kernels that start and advance games for `Game`, `GameBatch`, the AEC environment and `play_games`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..rules import Rules
from .dice import CHILDREN, cast_die, draw, forget_dice, mix
from .jit import helper, int64, kernel
from .layout import GAME, NOBODY, PASS, GameRecord, Tables
from .loop import CHOICES, LOG_FULL, NO_LIMIT, RollLog, draw_seat, hand_in, play_until_asked, seat_players
from .moves import endpoints, occupant, random_action, show_roll, start_game, start_next_game, use_roll
from .scripted import scripted_action
from .tables import tables_for

_POSITION_FIELDS = ("marbles", "player", "owner", "roll", "legal", "winner")


@kernel
def start_games(tables: np.ndarray, games: np.ndarray, following: bool) -> None:
    """Begin the game that each key stands for, or the one that follows it."""
    for game in games:
        _start(tables[0], game, following)


@helper
def _start(tables: Tables, game: GameRecord, following: bool) -> None:
    # A function is compiled once for kernels and once for helpers, so only helpers call the large `start_game`.
    if following:
        start_next_game(tables, game)
    else:
        start_game(tables, game)


def new_games(rules: Rules, keys: np.ndarray) -> np.ndarray:
    games = np.zeros(len(keys), GAME)
    games["key"] = keys
    start_games(tables_for(rules), games, False)
    return games


def move_to_positions(rules: Rules, games: np.ndarray, positions: np.ndarray) -> None:
    """Put games that have just begun in other positions. Where those have no die yet, the games cast their own."""
    for name in _POSITION_FIELDS:
        games[name] = positions[name]
    games["rolled"] = 0
    if not positions["roll"].all():
        _cast_missing_dice(tables_for(rules), games)


@kernel
def _cast_missing_dice(tables: np.ndarray, games: np.ndarray) -> None:
    for game in games:
        if game.roll == 0 and game.winner == NOBODY:
            show_roll(tables[0], game, cast_die(game))


@kernel
def advance_one(tables: np.ndarray, games: np.ndarray, action: int, asked_about: int, max_turns: int) -> int:
    """Play a legal action or PASS, and go on to the next roll that the caller is asked about."""
    hand_in(games[0], action)
    play_until_asked(tables[0], games[0], True, asked_about, max_turns, None, None, int64(0))
    return games[0].legal


@kernel
def advance_one_logged(
    tables: np.ndarray, games: np.ndarray, action: int, asked_about: int, max_turns: int, row: int, log: RollLog
) -> None:
    """As `advance_one`, with each roll logged under the number `row`."""
    hand_in(games[0], action)
    play_until_asked(tables[0], games[0], True, asked_about, max_turns, None, log, row)


@kernel
def become_child(tables: np.ndarray, games: np.ndarray, action: int, roll: int) -> None:
    """Play a legal action or PASS and show `roll` as the next die. Later dice are not the parent's."""
    game = games[0]
    game.key = draw(game.key, CHILDREN, 6 * (action + 1) + roll)
    use_roll(tables[0], game, action)
    if game.winner == NOBODY:
        show_roll(tables[0], game, roll)


@kernel
def move_code(tables: np.ndarray, games: np.ndarray, action: int) -> int:
    """A legal move as one number, a byte each for the action, the owner, the source, the roll and 1 + the victim."""
    game = games[0]
    owner, roll = int64(game.owner), int64(game.roll)
    source, target = endpoints(tables[0], game, owner, roll, action)
    return action | owner << 8 | source << 16 | roll << 24 | (1 + occupant(tables[0], game, owner, target)) << 32


@kernel
def choose_randomly(games: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(games)):
        out[row] = random_action(games[row]) if games[row].legal else PASS


@kernel
def advance_batch(
    tables: np.ndarray,
    games: np.ndarray,
    actions: np.ndarray,
    asked_about: int,
    max_turns: int,
    winners: np.ndarray,
    reached: np.ndarray,
    log: Any,
) -> None:
    """Play one action in each game and go on to its next decision, in a new game if this one ended.

    With no `actions`, only go on to the first decision. `reached`, unless it is empty, gets each game as it
    stands before any new one begins. `log` is None or a `RollLog`; if that fills up, the games are left half played.
    """
    for row in range(len(games)):
        game, answered = games[row], len(actions) > 0
        if answered:
            hand_in(game, actions[row])
        while True:
            # A game is never truncated before its first step.
            limit = max_turns if answered else int64(NO_LIMIT)
            logged_as = row if answered else len(games) + row
            play_until_asked(tables[0], game, answered, asked_about, limit, None, log, logged_as)
            if not answered:
                break
            winners[row], answered = game.winner, False
            if len(reached):
                reached[row] = game
                forget_dice(reached[row])
            if game.winner == NOBODY and game.turns < max_turns:
                break
            start_next_game(tables[0], game)


def seated_games(rules: Rules, keys: np.ndarray, seats: np.ndarray, lineup: np.ndarray) -> np.ndarray:
    """New games for a match. In each, the first player of the lineup has the player number in `seats`."""
    games = new_games(rules, keys)
    games["choices"] = mix(games["choices"] + seats.astype(np.uint64))  # the same dice, but other random choices
    games["seat"] = seats
    _seat_all(tables_for(rules), games, lineup)
    return games


@kernel
def _seat_all(tables: np.ndarray, games: np.ndarray, lineup: np.ndarray) -> None:
    for game in games:
        seat_players(tables[0], game, lineup)


@kernel
def draw_seats(tables: np.ndarray, games: np.ndarray, lineup: np.ndarray) -> None:
    for game in games:
        draw_seat(tables[0], game)
        seat_players(tables[0], game, lineup)


@kernel
def play_logged(tables: np.ndarray, games: np.ndarray, rows: np.ndarray, log: RollLog) -> int:
    """Play each of the games `rows` until it ends or waits for a Python player, or until the log is full.

    Returns how many of `rows` are done: all of them, unless the log is full.
    """
    for index in range(len(rows)):
        row, asked_about, limit = rows[index], int64(CHOICES), int64(NO_LIMIT)
        if play_until_asked(tables[0], games[row], False, asked_about, limit, scripted_action, log, row) == LOG_FULL:
            return index
    return len(rows)
