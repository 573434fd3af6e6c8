"""The compiled entry points for games whose every seat the caller drives. Callers check all indices."""

from __future__ import annotations

import numpy as np

from .jit import kernel
from .layout import NO_ACTION, NOBODY
from .moves import (
    NO_LIMIT,
    deal,
    deal_next,
    is_finished,
    owner_for,
    play_to_decision,
    random_action,
    show_roll,
    wide,
)
from .observations import write_mask, write_observation
from .tactics import lead

NO_TURNS = 0  # a limit that stops `advance_one` after a single roll


@kernel
def deal_games(tables: np.ndarray, games: np.ndarray, next_deal: bool) -> None:
    for game in games:
        if next_deal:
            deal_next(tables[0], game)
        else:
            deal(tables[0], game)


@kernel
def complete_positions(tables: np.ndarray, games: np.ndarray) -> None:
    """Work out the rest of each game from its marbles, player and roll."""
    for game in games:
        game.winner = NOBODY
        for side in range(tables[0].sides):
            if is_finished(tables[0], game, owner_for(tables[0], game, side)):
                game.winner, game.roll = side, 0
        game.owner = owner_for(tables[0], game, wide(game.player))
        show_roll(tables[0], game, wide(game.roll))


@kernel
def advance_one(tables: np.ndarray, games: np.ndarray, action: int, skip_forced: bool, max_turns: int) -> int:
    play_to_decision(tables[0], games[0], action, skip_forced, max_turns)
    return games[0].legal


@kernel
def choose_randomly(games: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(games)):
        out[row] = random_action(games[row])


@kernel
def side_lead(tables: np.ndarray, games: np.ndarray, side: int) -> float:
    return lead(tables[0], games[0], side)


@kernel
def observe_one(tables: np.ndarray, games: np.ndarray, observer: int, kind: int, out: np.ndarray) -> None:
    write_observation(tables[0], games[0], observer, kind, out)


@kernel
def observe_movers(tables: np.ndarray, games: np.ndarray, kind: int, out: np.ndarray) -> None:
    for row in range(len(games)):
        write_observation(tables[0], games[row], wide(games[row].player), kind, out[row])


@kernel
def mask_movers(tables: np.ndarray, games: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(games)):
        write_mask(tables[0], wide(games[row].legal), out[row])


@kernel
def first_illegal(games: np.ndarray, actions: np.ndarray) -> int:
    for row in range(len(games)):
        if not games[row].legal >> actions[row] & 1:
            return row
    return -1


@kernel
def advance_batch(
    tables: np.ndarray, games: np.ndarray, actions: np.ndarray, skip_forced: bool, winners: np.ndarray
) -> None:
    """Play one action in each game and go on to its next decision, in a new game if this one ended."""
    for row in range(len(games)):
        game, action = games[row], actions[row]
        winners[row] = NOBODY
        while action != NO_ACTION or not game.legal:
            play_to_decision(tables[0], game, action, skip_forced, wide(NO_LIMIT))
            action = NO_ACTION
            if game.winner != NOBODY:
                winners[row] = game.winner
                deal_next(tables[0], game)
