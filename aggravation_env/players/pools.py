"""Who takes a seat: pools, which draw a player anew for each game, and the players as the game loop numbers them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.dice import without_dice
from ..engine.loop import CALLER, FIRST_PYTHON_PLAYER, SHARES
from ..rules import Rules
from ..states import States
from ..util.checks import InputError, finite_number, shown
from ..util.pickling import OwnsArrays
from .base import LoadedPlayer

MAX_PYTHON_PLAYERS = CALLER - FIRST_PYTHON_PLAYER


class OpponentPool:
    """Players from which a seat draws anew for each game. It fits wherever whole games are played.

    Args:
        players: A list of anything that `load_player` takes.
        weights: How often each is drawn; by default equally. Their shares are rounded to 1,024ths.

    Raises:
        InputError: There is no player, or the weights do not fit.
    """

    def __init__(self, players: Sequence[Any], weights: Sequence[float] | None = None) -> None:
        if not isinstance(players, list | tuple) or not players:
            raise InputError(f"A pool needs a list of one or more players, not {shown(players)}.")
        self.players = list(players)
        given = [1.0] * len(players) if weights is None else weights
        self.weights = [finite_number("A weight", weight) for weight in given]
        if len(self.weights) != len(players) or min(self.weights) < 0 or not sum(self.weights):
            raise InputError("A pool needs one weight for each player, none negative and not all zero.")
        if any(0 < weight < sum(self.weights) / SHARES for weight in self.weights):
            warnings.warn(f"A player with less than 1/{SHARES} of a pool's weight may never be drawn.", stacklevel=2)


class LoadedPool(LoadedPlayer):
    """An `OpponentPool` with its players loaded. Pools within it are flattened into `weighted`."""

    deterministic = False

    def __init__(self, players: list[LoadedPlayer], weights: list[float], rules: Rules) -> None:
        listed = ", ".join(f"{player.name}: {weight:g}" for player, weight in zip(players, weights, strict=True))
        super().__init__(f"pool({listed})", rules)
        self.weighted = [
            (member, weight * (share / sum(share for _, share in members_of(player))))
            for player, weight in zip(players, weights, strict=True)
            for member, share in members_of(player)
        ]
        self.thread_safe = all(player.thread_safe for player in players)
        self.sample = any(player.sample for player in players)
        self.notes = tuple(dict.fromkeys(f"{player.name}: {note}" for player in players for note in player.notes))

    @property
    def members(self) -> tuple[LoadedPlayer, ...]:
        return tuple(member for member, _ in self.weighted)

    def _act(self, states: States) -> np.ndarray:
        raise InputError(
            f"{self.name} draws one player for a whole game, so it cannot be asked about a single position. "
            "Ask one of its players, or use it in an environment or a match."
        )


class LoadedSweep(LoadedPool):
    """The runs of a sweep, drawn equally often."""

    def __init__(self, runs: list[LoadedPlayer], name: str, source: Path | None) -> None:
        super().__init__(runs, [1.0] * len(runs), runs[0].rules)
        self.name, self.source, self.observation, self.depth = name, source, runs[0].observation, runs[0].depth

    def _searching(self, depth: int) -> LoadedPlayer:
        return LoadedSweep([run._searching(depth) for run in self.members], self._name_at(depth), self.source)


class Caller(LoadedPlayer):
    """Stands in a pool for whoever steps the games."""

    _script = CALLER

    def _act(self, states: States) -> np.ndarray:
        raise AssertionError("The learner is never asked.")


def members_of(player: LoadedPlayer) -> list[tuple[LoadedPlayer, float]]:
    """The players that may take this one's seat, each with its weight."""
    return player.weighted if isinstance(player, LoadedPool) else [(player, 1.0)]


class Choosers(OwnsArrays):
    """The players of some seats, numbered for the game loop, which runs scripted ones and stops for the others.

    The seats come in turn order, and None stands for one that the caller plays.
    """

    def __init__(self, seats: Sequence[LoadedPlayer | None]) -> None:
        self.python_players: list[LoadedPlayer] = []
        self.players: dict[int, LoadedPlayer] = {}  # all of them, by chooser
        self.lineup = np.full((len(seats), SHARES), CALLER, np.int8)  # what each seat draws its chooser from
        self.names = np.empty((len(seats), CALLER + 1), object)  # by seat and chooser
        for offset, seat in enumerate(seats):
            if seat is not None:
                members, weights = zip(*members_of(seat), strict=True)
                numbers = np.array([self._number(member) for member in members])
                self.players |= zip(numbers.tolist(), members, strict=True)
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
