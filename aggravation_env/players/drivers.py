"""Who chooses for a seat. Kernels play scripted players themselves and stop for all others: guests."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..engine.dice import without_dice
from .base import BatchPlayer

FIRST_GUEST = 32  # drivers below this are scripted players' codes
LEARNER = 127
MAX_GUESTS = LEARNER - FIRST_GUEST


class Drivers:
    """The players of a table, and for each the number that stands in a game's `driver` field."""

    def __init__(self, players: Sequence[BatchPlayer]) -> None:
        self.guests = list({id(player): player for player in players if player._code is None}.values())
        if len(self.guests) > MAX_GUESTS:
            raise ValueError(f"At most {MAX_GUESTS} different players can share a batch of games.")
        self.numbers = [
            FIRST_GUEST + self.guests.index(player) if player._code is None else player._code for player in players
        ]

    def ask_guests(self, games: np.ndarray, rows: np.ndarray) -> None:
        """Fill in `chosen` for the games `rows`, each of which waits for a guest."""
        if len(self.guests) == 1:
            games["chosen"][rows] = self.guests[0]._act(without_dice(games, rows))
            return
        drivers = games["driver"][rows, games["player"][rows]]
        for driver in np.unique(drivers):
            asked = rows[drivers == driver]
            games["chosen"][asked] = self.guests[driver - FIRST_GUEST]._act(without_dice(games, asked))
