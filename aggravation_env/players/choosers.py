"""Players as the game loop knows them. It runs the scripted ones itself, and stops for the others."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..common.checks import InputError
from ..common.pickling import OwnsArrays
from ..engine.dice import without_dice
from ..engine.loop import CALLER, FIRST_PYTHON_PLAYER
from ..engine.seating import SHARES
from ..states import States
from .base import LoadedPlayer
from .pools import members_of

MAX_PYTHON_PLAYERS = CALLER - FIRST_PYTHON_PLAYER


class Choosers(OwnsArrays):
    """The players of some seats, in turn order. None stands for the caller."""

    def __init__(self, seats: Sequence[LoadedPlayer | None]) -> None:
        self.python_players: list[LoadedPlayer] = []
        self.lineup = np.full((len(seats), SHARES), CALLER, np.int8)  # what each seat draws its chooser from
        self.names = np.empty((len(seats), CALLER), object)  # by seat and chooser
        for offset, seat in enumerate(seats):
            if seat is not None:
                members, weights = zip(*members_of(seat), strict=True)
                numbers = np.array([self._number(member) for member in members])
                picks = np.searchsorted(np.cumsum(weights) / sum(weights), (np.arange(SHARES) + 0.5) / SHARES)
                self.lineup[offset], self.names[offset, numbers] = numbers[picks], [member.name for member in members]

    def _number(self, player: LoadedPlayer) -> int:
        """Stored runs hold these numbers, so they stay in the order in which the players first come."""
        if player._script is not None:
            return player._script
        if player not in self.python_players:
            if len(self.python_players) == MAX_PYTHON_PLAYERS:
                raise InputError(f"At most {MAX_PYTHON_PLAYERS} different players can share a batch of games.")
            self.python_players.append(player)
        return FIRST_PYTHON_PLAYER + self.python_players.index(player)

    def ask(self, games: np.ndarray, rows: np.ndarray) -> None:
        """Fill in `chosen` for the games `rows`, each of which waits for a Python player."""
        choosers = games["chooser"][rows, games["player"][rows]] if len(self.python_players) > 1 else None
        for number, player in enumerate(self.python_players, start=FIRST_PYTHON_PLAYER):
            asked = rows if choosers is None else rows[choosers == number]
            if len(asked):
                games["chosen"][asked] = player._act(States._around(player.rules, without_dice(games, asked)))
