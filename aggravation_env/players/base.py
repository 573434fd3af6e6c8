"""What a player is, and how environments and matches ask one about many games at once."""

from __future__ import annotations

import abc
from typing import Protocol, runtime_checkable

import numpy as np

from ..checks import IllegalMoveError, shown, whole_number
from ..engine.dice import keys_for, without_dice
from ..game import Game, Move
from ..rules import Rules


@runtime_checkable
class Player(Protocol):
    """Anything with `choose`. It is asked only when there is a legal move."""

    def choose(self, game: Game) -> Move: ...


class PlayerError(RuntimeError):
    """A player raised or chose an illegal move. The message names it and the position."""


class BatchPlayer(abc.ABC):
    """A player that answers for many games in one call."""

    _code: int | None = None  # a scripted player's code, with which kernels play it themselves
    _thread_safe = True
    _deterministic = True

    def __init__(self, name: str, rules: Rules, seed: int | None = None) -> None:
        self.name = name
        self.rules = rules
        self._choices = keys_for(None if seed is None else whole_number("seed", seed, 0))

    @abc.abstractmethod
    def _act(self, games: np.ndarray) -> np.ndarray:
        """A legal action for each game of a GAME array made by `without_dice`."""

    def choose(self, game: Game) -> Move:
        self._require(game.rules)
        if not game._legal:
            raise IllegalMoveError(f"There is no move to choose. {game._what_to_do()}")
        state = game._state.copy()
        state["choices"] = self._choices
        copies = without_dice(state, np.zeros(1, np.intp))
        self._choices = state["choices"]
        return game._move(int(self._act(copies)[0]))

    def _require(self, rules: Rules) -> None:
        if rules != self.rules:
            raise ValueError(f"{self.name} plays {self.rules!r}, which does not fit {rules!r}.")

    def __repr__(self) -> str:
        return f"<player {self.name} for {self.rules!r}>"


class OneByOne(BatchPlayer):
    """A user's Player, asked game by game."""

    _thread_safe = False

    def __init__(self, player: Player, rules: Rules, name: str | None = None) -> None:
        super().__init__(name or str(getattr(player, "name", type(player).__name__)), rules)
        self._player = player

    def _act(self, games: np.ndarray) -> np.ndarray:
        return np.array([self._ask(state) for state in games], np.int64)

    def _ask(self, state: np.ndarray) -> int:
        game = Game._from_state(self.rules, state)
        try:
            move = self._player.choose(Game._from_state(self.rules, state))  # its own, to play on if it likes
        except Exception as error:
            raise PlayerError(f"{self.name} raised {error!r} at {game!r}") from error
        action = game._action_of(move)
        if action is None:
            raise PlayerError(f"{self.name} chose {shown(move)}, which is not a legal Move, at {game!r}")
        return action
