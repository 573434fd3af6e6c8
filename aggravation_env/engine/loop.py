"""The game loop. Every environment, batch and match plays its rolls in `play_until_asked`.

The loop runs scripted players itself, and stops for any other. It can log each roll that it plays.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .dice import SEATING, below, draw, forget_dice
from .jit import helper, int64
from .layout import GAME, NOBODY, PASS, UNDECIDED, GameRecord, Tables
from .moves import has_choice, only_action, play
from .positions import MOVE_FIELDS, describe_move

NO_LIMIT = 1 << 62
SHARES = 1024  # a lineup has this many equally likely entries for each seat
LOG_LENGTH = 8192

# Who chooses for a player, in a game's `chooser` field. Below FIRST_PYTHON_PLAYER are the scripted players,
# which the loop runs itself. It stops for the others. CALLER is whoever calls `step`: the learner.
FIRST_PYTHON_PLAYER, CALLER = 32, 127

# What the caller is asked about: every roll, those with a legal move, or those with several.
# With CHOICES, each player is still asked for its first move.
ROLLS, MOVES, CHOICES = range(3)

# Why the loop stopped.
ENDED, ASK_CALLER, ASK_PYTHON_PLAYER, LOG_FULL = range(4)


@helper
def play_until_asked(
    tables: Tables,
    game: GameRecord,
    answered: bool,
    asked_about: int,
    max_turns: int,
    scripted: Any,
    log: Any,
    row: int,
) -> int:
    """Play rolls until the game ends, has had `max_turns`, or someone must be asked. Returns which.

    With `answered`, the roll on the table is played in any case, as the caller has just handed in its action.
    `scripted` is the function that moves for scripted players, or None if the caller plays every seat.
    `log` is None, or a `RollLog` that gets each roll that is played, under the number `row`.
    A None compiles its branch away.
    """
    while game.winner == NOBODY and (answered or game.turns < max_turns):
        if log is not None:  # noqa: SIM102  (the compiler prunes only a plain test for None)
            if is_full(log):
                return LOG_FULL
        action, chooser = int64(game.chosen), int64(CALLER)
        if scripted is not None:
            chooser = int64(game.chooser[game.player])
        if action == UNDECIDED:
            if chooser == CALLER and not answered and is_asked(game, asked_about):
                return ASK_CALLER
            if not has_choice(game):
                action = only_action(game)
            elif chooser >= FIRST_PYTHON_PLAYER:
                return ASK_PYTHON_PLAYER
            elif scripted is not None:
                action = scripted(tables, game, chooser)
        game.chosen, answered = UNDECIDED, False
        if log is not None:
            log_roll(tables, game, action, log, row)
        play(tables, game, action)
    return ENDED


@helper
def is_asked(game: GameRecord, asked_about: int) -> bool:
    if asked_about == CHOICES and game.decided >> game.player & 1:
        return has_choice(game)
    return game.legal != 0 or asked_about == ROLLS


@helper
def hand_in(game: GameRecord, action: int) -> None:
    """Take the caller's legal action, or PASS, for the loop to play."""
    game.chosen = action
    if action != PASS:
        game.decided |= 1 << game.player


@helper
def draw_seat(tables: Tables, game: GameRecord) -> None:
    """Draw the learner's player number."""
    game.seat = below(draw(game.key, SEATING, int64(0)), tables.players)


@helper
def seat_players(tables: Tables, game: GameRecord, lineup: np.ndarray) -> None:
    """Draw who chooses for each player. `lineup` is [places to the left of the game's `seat`, share]."""
    for offset in range(tables.players):
        share = below(draw(game.key, SEATING, offset), int64(SHARES))
        game.chooser[(game.seat + offset) % tables.players] = lineup[offset, share]


class RollLog(NamedTuple):
    """Rolls in the order in which they were played."""

    used: np.ndarray  # one number: how much of the other arrays is used
    positions: np.ndarray
    actions: np.ndarray
    moves: np.ndarray  # [field, roll], as `describe_move` fills it
    rows: np.ndarray
    seats: np.ndarray


def empty_log(length: int = LOG_LENGTH) -> RollLog:
    actions, rows, seats = np.empty((3, length), np.int64)
    moves = np.empty((MOVE_FIELDS, length), np.int16)
    return RollLog(np.zeros(1, np.int64), np.empty(length, GAME), actions, moves, rows, seats)


@helper
def is_full(log: RollLog) -> bool:
    return log.used[0] == len(log.actions)


@helper
def log_roll(tables: Tables, game: GameRecord, action: int, log: RollLog, row: int) -> None:
    at = np.uint64(log.used[0])
    log.positions[at], log.actions[at], log.seats[at], log.rows[at] = game, action, game.seat, row
    forget_dice(log.positions[at])
    describe_move(tables, game, action, log.moves, log.used[0])
    log.used[0] += 1
