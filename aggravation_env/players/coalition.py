"""Coalitions: seats that play only to make one side lose."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from ..states import States
from ..util.checks import InputError
from .base import LoadedPlayer
from .values import ValuePlayer


class Coalition:
    """An opponent that plays to make the judged side lose, whoever wins in its place.

    The judged side is that of the player in `evaluate`, of the first player in `play_games`, and of the learner in a
    Gymnasium environment or a `Seating`. In a seat of that side's own team, it plays for the team.

    Args:
        player: Anything that `load_player` makes a `ValuePlayer` of. The coalition makes the move after which that
            gives the judged side the least chance. With a depth, its search expects all other sides to do the same.
    """

    def __init__(self, player: Any) -> None:
        self.player = player


class LoadedCoalition(LoadedPlayer):
    """A `Coalition` with its player loaded. It finds the judged side in the `seat` of the games that it is shown."""

    is_coalition = True

    def __init__(self, player: LoadedPlayer, name: str) -> None:
        if not isinstance(player, ValuePlayer):
            raise InputError(
                f"{player.name} has no values by which a coalition could play. Use champion, race, a value network, "
                "or an object with a values(states) method."
            )
        super().__init__(name, player.rules)
        self.depth, self.thread_safe, self.notes = player.depth, player.thread_safe, player.notes
        self._player = copy.copy(player)
        self._player._mover, self._player._is_against_seat = None, True

    def _act(self, states: States) -> np.ndarray:
        return self._player._act(states)

    def _searching(self, depth: int) -> LoadedPlayer:
        return LoadedCoalition(self._player._searching(depth), self._name_at(depth))
