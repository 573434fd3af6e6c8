"""Play a table of players through duplicate games, and hand on every roll as it was played."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from aggravation_env.engine.dice import keys_for, mix
from aggravation_env.engine.jit import kernel
from aggravation_env.engine.kernels import deal_games
from aggravation_env.engine.layout import GAME, NO_ACTION, NOBODY
from aggravation_env.engine.moves import only_action, play, wide
from aggravation_env.engine.tables import tables_for
from aggravation_env.players.base import BatchPlayer
from aggravation_env.players.drivers import FIRST_GUEST, Drivers
from aggravation_env.players.scripted import scripted_action
from aggravation_env.rules import Rules

_TRACE_LENGTH = 8192

# Gets the positions of some rolls, with `chosen` set to what was played, and the game of each.
Watcher = Callable[[np.ndarray, np.ndarray], None]


@dataclasses.dataclass(frozen=True)
class Table:
    """Players in clockwise order. The first, with its side, is the one being judged."""

    rules: Rules
    players: tuple[BatchPlayer, ...]
    rotations: int  # games for each deal: the table turns by one seat from each to the next

    def deal(self, seed: int, numbers: range) -> np.ndarray:
        """The games with the given numbers. Game `n` has the dice of the seed `seed + n // rotations`."""
        deals, seats = np.divmod(np.arange(numbers.start, numbers.stop), self.rotations)
        games = np.zeros(len(numbers), GAME)
        games["key"] = keys_for(seed + int(deals[0]), int(deals[-1] - deals[0]) + 1)[deals - deals[0]]
        deal_games(tables_for(self.rules), games, False)
        games["choices"] = mix(games["choices"] + seats.astype(np.uint64))
        games["seat"] = seats
        offsets = (np.arange(self.rules.players) - seats[:, None]) % self.rules.players
        games["driver"][:, : self.rules.players] = np.array(Drivers(self.players).numbers)[offsets]
        return games

    def play(self, games: np.ndarray, watch: Watcher) -> None:
        """Play dealt games to their end. `watch` sees each game's rolls in order."""
        tables, drivers = tables_for(self.rules), Drivers(self.players)
        trace, trace_rows = np.empty(_TRACE_LENGTH, GAME), np.empty(_TRACE_LENGTH, np.int64)
        rows, used = np.arange(len(games)), 0
        while len(rows):
            done = 0
            while done < len(rows):
                reached, used = _play_until_asked(tables, games, rows[done:], trace, trace_rows, used)
                done += reached
                if used == _TRACE_LENGTH:
                    watch(trace, trace_rows)
                    used = 0
            rows = rows[games["winner"][rows] == NOBODY]
            if len(rows):
                drivers.ask_guests(games, rows)
        if used:
            watch(trace[:used], trace_rows[:used])


@kernel
def _play_until_asked(
    tables: np.ndarray,
    games: np.ndarray,
    rows: np.ndarray,
    trace: np.ndarray,
    trace_rows: np.ndarray,
    used: int,
) -> tuple[int, int]:
    """Play each game until it ends or waits for a guest, or until the trace is full.

    Returns how many of `rows` got there, and how much of the trace is used.
    """
    for index in range(len(rows)):
        game = games[rows[index]]
        while game.winner == NOBODY:
            if used == len(trace):
                return index, used
            if game.legal & (game.legal - 1) == 0:
                game.chosen = only_action(game)
            elif game.chosen == NO_ACTION:
                driver = wide(game.driver[game.player])
                if driver >= FIRST_GUEST:
                    break
                game.chosen = scripted_action(tables[0], game, driver)
            trace[used], trace_rows[used] = game, rows[index]
            used += 1
            action, game.chosen = wide(game.chosen), NO_ACTION
            play(tables[0], game, action)
    return len(rows), used
