"""Who sits opposite the learner in each game. It can change while games are under way."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..common.checks import InputError
from ..common.pickling import OwnsArrays
from ..engine.episodes import seat_again
from ..engine.tables import tables_for
from ..players.choosers import Choosers
from ..players.seating import fill_seats
from ..rules import Rules

PLAYING, NEXT = range(2)


class Opponents(OwnsArrays):
    """Each choice of opponents has a lineup, which is kept for as long as a game refers to it.

    Attributes:
        lineups: [lineup, places to the left of the learner, share].
        lineup_of: [PLAYING or NEXT, game]: the lineup of the game under way, and that of the games after it.
    """

    _why_frozen: str | None = None

    def __init__(self, opponents: Any, rules: Rules, size: int) -> None:
        self._rules, self._choices = rules, list[tuple[Any, Choosers]]()
        self.lineup_of = np.zeros((2, size), np.int64)
        self.replace([(opponents, slice(None))])

    def freeze(self, reason: str) -> None:
        """Refuse every later change, with this message."""
        self._why_frozen = reason

    def replace(self, changes: list[tuple[Any, Any]]) -> None:
        """Each change is some opponents and the rows that get them. If one cannot be loaded, none is made."""
        if self._why_frozen:
            raise InputError(self._why_frozen)
        loaded = [(opponents, Choosers([None, *fill_seats(opponents, self._rules)])) for opponents, _ in changes]
        choices = self._choices + loaded
        for lineup, (_, rows) in enumerate(changes, start=len(self._choices)):
            self.lineup_of[NEXT, rows] = lineup
        in_use = np.bincount(self.lineup_of.ravel(), minlength=len(choices)) > 0
        self.lineup_of[:] = (np.cumsum(in_use) - 1)[self.lineup_of]
        self._choices = [choice for choice, is_used in zip(choices, in_use, strict=True) if is_used]
        self.lineups = np.stack([choosers.lineup for _, choosers in self._choices])
        self.can_fail = any(choosers.python_players for _, choosers in self._choices)

    def given(self, row: int) -> Any:
        return self._choices[self.lineup_of[NEXT, row]][0]

    def ask(self, games: np.ndarray, rows: np.ndarray) -> None:
        """Fill in `chosen` for the games `rows`, each of which waits for a Python player."""
        if len(self._choices) == 1:
            self._choices[0][1].ask(games, rows)
            return
        lineups = self.lineup_of[PLAYING, rows]
        for lineup in np.unique(lineups):
            self._choices[lineup][1].ask(games, rows[lineups == lineup])

    def seat_newest(self, games: np.ndarray) -> None:
        """Give each of `games` the opponents that it would get if it began now."""
        if not np.array_equal(*self.lineup_of):
            seat_again(tables_for(self._rules), games, self.lineups, self.lineup_of[NEXT])

    def fit(self, games: np.ndarray) -> np.ndarray:
        """Whether each of `games` could have drawn its choosers from its newest lineup."""
        fits, rows = np.ones(len(games), bool), np.arange(len(games))
        for offset in range(self._rules.players):
            possible = np.zeros((len(self.lineups), 256), bool)
            np.put_along_axis(possible, self.lineups[:, offset].view(np.uint8), True, axis=1)
            seated = games["chooser"][rows, (games["seat"] + offset) % self._rules.players]
            fits &= possible[self.lineup_of[NEXT], seated.view(np.uint8)]
        return fits
