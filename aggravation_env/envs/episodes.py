"""The kernel behind the Gymnasium views: one learner in each game, and opponents in the other seats.

It can stop for a guest (see players/drivers.py) and be called again to go on, so each game keeps
its phase.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine.dice import SEATING, below, draw
from ..engine.jit import helper, kernel, subroutine
from ..engine.layout import MAX_PLAYERS, NO_ACTION, NOBODY, State, Tables
from ..engine.moves import deal_next, needs_decision, only_action, play, random_action, wide
from ..engine.observations import write_mask, write_observation
from ..engine.tactics import lead
from ..players.drivers import FIRST_GUEST, LEARNER
from ..players.scripted import scripted_action
from .options import REPLACE

DRAWN = -1
SHARES = 1024  # a seat's opponent is one of this many equally likely entries

SETTINGS = np.dtype(
    [
        ("kind", "i8"),
        ("max_turns", "i8"),
        ("on_illegal", "i8"),
        ("seat", "i8"),  # or DRAWN
        ("shaping", "f8"),
        ("loss", "f8"),
        ("skip_forced", "?"),
        ("same_step", "?"),
        ("lineup", "i1", (MAX_PLAYERS, SHARES)),  # drivers, by places to the learner's left
    ],
    align=True,
)

# What a step did to each game.
TERMINATED, TRUNCATED, ILLEGAL, FIRST_WINNER = range(4)

# DEALT: not yet seated. OPENING: on the way to the learner's first move. READY: waits for the learner.
# PLAYING: on the way to its next move. ENDED: over, and dealt again at the next step.
DEALT, OPENING, READY, PLAYING, ENDED = range(5)


@helper
def _seat_players(tables: Tables, settings: Any, game: State) -> None:
    for offset in range(tables.players):
        bits = draw(game.key, SEATING, offset)
        if offset == 0:
            if game.seat == DRAWN:
                game.seat = below(bits, tables.players)
            game.driver[game.seat] = LEARNER
        else:
            driver = settings.lineup[offset, below(bits, wide(SHARES))]
            game.driver[(game.seat + offset) % tables.players] = driver
    game.phase = OPENING


@subroutine
def _play_others(tables: Tables, settings: Any, game: State) -> bool:
    """Play until the episode ends or someone must be asked. Returns whether that is a guest."""
    while game.winner == NOBODY and (game.turns < settings.max_turns or game.phase == OPENING):
        driver = wide(game.driver[game.player])
        action = wide(game.chosen)
        game.chosen = NO_ACTION
        if action == NO_ACTION:
            if driver == LEARNER and needs_decision(game, settings.skip_forced):
                return False
            if game.legal & (game.legal - 1) == 0:
                action = only_action(game)
            elif driver >= FIRST_GUEST:
                return True
            else:
                action = scripted_action(tables, game, driver)
        play(tables, game, action)
    return False


@helper
def _reward(tables: Tables, settings: Any, game: State, forfeited: bool) -> float:
    side = wide(tables.side[game.seat])
    result = potential = 0.0
    if forfeited:
        result = -1.0
    elif game.winner != NOBODY:
        result = 1.0 if game.winner == side else settings.loss
    elif settings.shaping != 0:
        potential = lead(tables, game, side)
    before, game.potential = game.potential, potential
    return result + settings.shaping * (game.potential - before)


@kernel
def run_episodes(
    tables_array: np.ndarray,
    settings_array: np.ndarray,
    games: np.ndarray,
    rows: np.ndarray,
    actions: np.ndarray,
    observations: np.ndarray,
    masks: np.ndarray,
    rewards: np.ndarray,
    events: np.ndarray,
    final_observations: np.ndarray,
) -> int:
    """Take the games `rows` to the learner's next move.

    Returns how many wait for a guest instead; their numbers are moved to the front of `rows`.
    """
    tables, settings, waiting = tables_array[0], settings_array[0], 0
    for index in range(len(rows)):
        row = rows[index]
        game, forfeited, redeal = games[row], False, games[row].phase == ENDED
        if game.phase == READY:
            game.phase, game.chosen = PLAYING, actions[row]
            game.decided |= 1 << game.seat
            if not game.legal >> actions[row] & 1:
                events[ILLEGAL, row] = True
                forfeited = settings.on_illegal != REPLACE
                game.chosen = random_action(game)
        while True:
            if redeal:
                deal_next(tables, game)
                game.phase, game.seat = DEALT, settings.seat
            if game.phase == DEALT:
                _seat_players(tables, settings, game)
            if not forfeited and _play_others(tables, settings, game):
                rows[waiting] = row
                waiting += 1
                break
            terminated = forfeited or game.winner != NOBODY
            ended = terminated
            if game.phase == PLAYING:
                ended = terminated or game.turns >= settings.max_turns
                rewards[row] = _reward(tables, settings, game, forfeited)
                events[TERMINATED, row], events[TRUNCATED, row] = terminated, ended and not terminated
                if game.winner != NOBODY:
                    events[FIRST_WINNER + game.winner, row] = True
            # A game that ends before the learner has moved is no episode: deal again.
            redeal, forfeited = ended and (settings.same_step or game.phase == OPENING), False
            out = final_observations[row] if redeal and game.phase == PLAYING else observations[row]
            write_observation(tables, game, wide(game.seat), settings.kind, out)
            if not redeal:
                write_mask(tables, 0 if ended else wide(game.legal), masks[row])
                game.phase = ENDED if ended else READY
                break
    return waiting


@kernel
def first_refused(games: np.ndarray, actions: np.ndarray) -> int:
    """The first game that waits for the learner and does not allow its action, or -1."""
    for row in range(len(games)):
        if games[row].phase == READY and not games[row].legal >> actions[row] & 1:
            return row
    return -1
