"""Opponents in some seats of a `GameBatch`, for a learner that plays all the others."""

from __future__ import annotations

from typing import Any

import numpy as np

from .batch import GameBatch
from .engine.dice import without_dice
from .engine.games import draw_seats
from .engine.layout import PASS, copy_of
from .engine.loop import CALLER
from .engine.tables import tables_for
from .players.loading import fill_seats
from .players.pools import Caller, Choosers, OpponentPool
from .states import States
from .util.checks import InputError, shown


class Seating:
    """Who plays each seat in the games of a `GameBatch`: you, or an opponent.

    Each game draws one seat for you, and fills the others from `opponents` as the Gymnasium environments do. None
    there is another seat of yours. The draws and the opponents' random choices come from each game's seed, so the
    batch's `state_dict` holds all that is needed to go on.

    Args:
        batch: The games. It is you who steps them, with your own actions and those of `act`.
        opponents: A player or an `OpponentPool` for all other seats, or a list with one for each seat to your left.
            Each player is anything that `load_player` takes, or None.

    Attributes:
        thread_safe: Whether several threads may ask these opponents at once, each for a batch of its own.

    Raises:
        InputError: A player cannot be loaded, or the list has the wrong length.
    """

    def __init__(self, batch: GameBatch, opponents: Any) -> None:
        if not isinstance(batch, GameBatch):
            raise InputError(f"batch must be a GameBatch, not {shown(batch)}.")
        self._batch, self._rules, learner = batch, batch.rules, Caller("learner", batch.rules)

        def with_learner(given: Any) -> Any:
            if isinstance(given, OpponentPool):
                return OpponentPool(with_learner(given.players), given.weights)
            if isinstance(given, list | tuple):
                return [with_learner(one) for one in given]
            return learner if given is None else given

        seats = fill_seats(with_learner(opponents), self._rules)
        self._choosers = Choosers([None, *seats])
        self.thread_safe = all(seat.thread_safe for seat in seats)

    def _seated(self) -> np.ndarray:
        """A copy of the batch's GAME records, with their seats drawn."""
        with self._batch._lock:
            games = copy_of(self._batch._games)
        draw_seats(tables_for(self._rules), games, self._choosers.lineup)
        return games

    @property
    def yours(self) -> np.ndarray:
        """bool [n, players]: the seats that you play in each game."""
        return self._seated()["chooser"][:, : self._rules.players] == CALLER

    def act(self, every_roll: bool = False) -> np.ndarray:
        """int64 [n]: the action of each game's mover, if that is an opponent. It is `PASS` where you are to move.

        Args:
            every_roll: Ask about all six dice, and return [6 * n], in the order of `States.with_every_roll`.

        Raises:
            PlayerError: A user's player failed or chose an illegal action.
        """
        with self._batch._lock:
            games = self._seated()
            choosers = games["chooser"][np.arange(len(games)), games["player"]]
            rows = np.flatnonzero(choosers != CALLER)
            asked = States._around(self._rules, without_dice(self._batch._games, rows))
        asked._games["seat"] = games["seat"][rows]  # for a coalition
        asked, dice = (asked.with_every_roll(), 6) if every_roll else (asked, 1)
        legal, choosers = asked._games["legal"], choosers[rows].repeat(dice)
        found = np.frexp(legal)[1] - 1  # the only action, or PASS. A player is asked only if it has a choice
        for number, player in self._choosers.players.items():
            if len(choices := np.flatnonzero((choosers == number) & (legal & (legal - 1) != 0))):
                found[choices] = player._act(asked[choices])
        actions = np.full((len(games), dice), PASS)
        actions[rows] = found.reshape(-1, dice)
        return actions.ravel()
