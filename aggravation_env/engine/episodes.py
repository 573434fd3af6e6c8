"""The kernel behind the Gymnasium environments: one learner in each game, and opponents in the other seats.

It can stop for a player that is written in Python and be called again to go on, so each game keeps its phase.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .features.observations import write_mask
from .jit import helper, int64, kernel
from .layout import NOBODY, GameRecord
from .loop import ASK_PYTHON_PLAYER, LOG_FULL, NO_LIMIT, draw_seat, hand_in, play_until_asked, seat_players
from .moves import is_legal, random_action, start_next_game
from .rewards import potential, reward
from .scripted import scripted_action

DRAWN = -1  # in place of a seat: the learner's is drawn for each game
IDLE_ACTION = 0  # stands in a mask that must not be empty, where there is nothing to move

SETTINGS = np.dtype(
    [
        ("max_turns", "i8"),
        ("max_steps", "i8"),
        ("asked_about", "i8"),
        ("seat", "i8"),  # or DRAWN
        ("shaping", "f8"),
        ("discount", "f8"),
        ("replace_illegal", "?"),
        ("same_step", "?"),
    ],
    align=True,
)

# The rows of `events`, which say what a step did to each game. Each player has a row from FIRST_WINNER on.
TERMINATED, TRUNCATED, ILLEGAL, SUCCESS, FIRST_WINNER = range(5)

# UNSEATED: just begun. OPENING: on the way to the learner's first move. READY: waits for the learner.
# PLAYING: on the way to its next move. OVER: ended, and replaced at the next step. Stored runs hold these numbers.
# A game that was won in its OPENING is READY too: its one step pays the result, so that every game is counted.
UNSEATED, OPENING, READY, PLAYING, OVER = range(5)


@kernel
def run_episodes(
    tables_array: np.ndarray,
    settings_array: np.ndarray,
    lineups: np.ndarray,
    lineup_of: np.ndarray,
    games: np.ndarray,
    rows: np.ndarray,
    actions: np.ndarray,
    masks: np.ndarray,
    rewards: np.ndarray,
    events: np.ndarray,
    final_games: np.ndarray,
    final_masks: np.ndarray,
    log: Any,
) -> int:
    """Take the games `rows` to the learner's next move. With `same_step`, those that end go to `final_games`.

    `lineup_of` has two rows: the lineup of each game under way, and that of the games after it.
    Returns how many wait instead, for a Python player or for room in the `log`, which may be None. Their numbers are
    moved to the front of `rows`.
    """
    tables, settings, waiting = tables_array[0], settings_array[0], 0
    for index in range(len(rows)):
        row = rows[index]
        game, forfeiter = games[row], NOBODY
        restart = game.phase == OVER
        if game.phase == READY:
            game.phase, action = PLAYING, actions[row]
            game.steps += 1
            if game.winner == NOBODY:
                if not is_legal(game, action):
                    events[ILLEGAL, row], action = True, random_action(game)
                    forfeiter = NOBODY if settings.replace_illegal else int64(tables.side[game.seat])
                hand_in(game, action)
        while True:
            if restart:
                start_next_game(tables, game)
                game.phase, game.seat = UNSEATED, settings.seat
            if game.phase == UNSEATED:
                if game.seat == DRAWN:
                    draw_seat(tables, game)
                lineup_of[0, row] = lineup_of[1, row]
                seat_players(tables, game, lineups[lineup_of[0, row]])
                game.phase, game.steps = OPENING, 0
            if forfeiter == NOBODY:
                limit = int64(NO_LIMIT)  # truncation waits for the learner's decision
                asked_about, logged_as = settings.asked_about, row if game.phase == PLAYING else len(games) + row
                stop = play_until_asked(tables, game, False, asked_about, limit, scripted_action, log, logged_as)
                if stop == ASK_PYTHON_PLAYER or stop == LOG_FULL:  # noqa: SIM109
                    rows[waiting] = row
                    waiting += 1
                    break
            ended = False
            if game.phase == PLAYING:
                terminated = forfeiter != NOBODY or game.winner != NOBODY
                # As Gymnasium's TimeLimit has it, the last allowed step truncates even a game that it ends.
                truncated = game.steps >= settings.max_steps or (game.turns >= settings.max_turns and not terminated)
                ended = terminated or truncated
                side, winner, before = int64(tables.side[game.seat]), int64(game.winner), game.potential
                game.potential = potential(tables, game, side, forfeiter) if settings.shaping != 0 else 0.0
                rewards[row] = reward(
                    tables, side, winner, forfeiter, settings.shaping, settings.discount, before, game.potential
                )
                events[TERMINATED, row], events[TRUNCATED, row] = terminated, truncated
                if winner != NOBODY:
                    events[SUCCESS, row] = winner == side
                    for player in range(tables.players):
                        events[FIRST_WINNER + player, row] = tables.side[player] == winner
                if ended and settings.same_step:
                    final_games[row] = game
                    write_mask(_mask_bits(game), final_masks[row])
            restart, forfeiter = ended and settings.same_step, NOBODY
            if not restart:
                write_mask(_mask_bits(game), masks[row])
                game.phase = OVER if ended else READY
                break
    return waiting


@helper
def _mask_bits(game: GameRecord) -> int:
    return int64(game.legal) if game.legal else 1 << IDLE_ACTION


@kernel
def seat_again(tables: np.ndarray, games: np.ndarray, lineups: np.ndarray, lineup_of: np.ndarray) -> None:
    """Draw the opponents of games under way again, each from its lineup."""
    for row in range(len(games)):
        seat_players(tables[0], games[row], lineups[lineup_of[row]])


@kernel
def first_refused(games: np.ndarray, actions: np.ndarray) -> int:
    """The first game that waits for the learner and does not allow its action, or -1."""
    for row in range(len(games)):
        if games[row].phase == READY and games[row].winner == NOBODY and not is_legal(games[row], actions[row]):
            return row
    return -1
