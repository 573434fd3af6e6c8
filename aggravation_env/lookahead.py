"""Expectimax over the dice, on arrays of games.

A position is valued before its roll, together with who is to roll. After a six that is the same player
again, so extra rolls need no special case. Each side picks the move that is best for itself.
"""

from __future__ import annotations

import abc
from typing import NamedTuple

import numpy as np

from .checks import whole_number
from .engine.jit import kernel, lowest_bit
from .engine.layout import GAME, NO_ACTION, NOBODY
from .engine.moves import show_roll, use_roll, wide
from .engine.tables import tables_for
from .game import Game, Move
from .players.base import BatchPlayer
from .rules import Rules

MAX_DEPTH = 4
_CHUNK = 1024  # positions expanded at once, which bounds the memory of any depth


class Estimator(abc.ABC):
    """Each side's chance of winning."""

    name: str
    rules: Rules
    _thread_safe = True

    @abc.abstractmethod
    def estimate(self, games: np.ndarray) -> np.ndarray:
        """A new float32 array [game, side], before the roll. Rows of finished games are ignored."""


class Options(NamedTuple):
    """What can follow in some games with their die cast: each legal move, or the pass."""

    children: np.ndarray
    actions: np.ndarray
    values: np.ndarray
    starts: np.ndarray  # game `i` has the children from starts[i] up to starts[i + 1]
    best: np.ndarray  # for each game, its best child

    def child_of(self, actions: np.ndarray) -> np.ndarray:
        """For each game, the child that a legal action (or NO_ACTION) leads to."""
        return np.flatnonzero(self.actions == np.repeat(actions, np.diff(self.starts)))


@kernel
def _roll_every_die(tables: np.ndarray, games: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = games[row // 6]
        show_roll(tables[0], out[row], 1 + row % 6)


@kernel
def _make_every_move(tables: np.ndarray, games: np.ndarray, children: np.ndarray, actions: np.ndarray) -> None:
    child = 0
    for row in range(len(games)):
        legal = wide(games[row].legal)
        while True:
            children[child] = games[row]
            actions[child] = lowest_bit(legal) if legal else NO_ACTION
            use_roll(tables[0], children[child], actions[child])
            child += 1
            legal &= legal - 1
            if not legal:
                break


@kernel
def _pick_best(tables: np.ndarray, games: np.ndarray, values: np.ndarray, starts: np.ndarray, best: np.ndarray) -> None:
    for row in range(len(games)):
        side, best[row] = tables[0].side[games[row].player], starts[row]
        for child in range(starts[row] + 1, starts[row + 1]):
            if values[child, side] >= values[best[row], side]:
                best[row] = child


def options_in(estimator: Estimator, games: np.ndarray, depth: int = 0) -> Options:
    tables, starts = tables_for(estimator.rules), np.zeros(len(games) + 1, np.int64)
    np.cumsum(np.maximum(np.bitwise_count(games["legal"]), 1), dtype=np.int64, out=starts[1:])
    children, actions = np.empty(starts[-1], GAME), np.empty(starts[-1], np.int64)
    _make_every_move(tables, games, children, actions)
    values, best = position_values(estimator, children, depth), np.empty(len(games), np.int64)
    _pick_best(tables, games, values, starts, best)
    return Options(children, actions, values, starts, best)


def options_by_roll(estimator: Estimator, games: np.ndarray, depth: int = 0) -> Options:
    """The options in six copies of each unfinished game, one for each die."""
    rolled = np.empty(6 * len(games), GAME)
    _roll_every_die(tables_for(estimator.rules), games, rolled)
    return options_in(estimator, rolled, depth)


def roll_values(estimator: Estimator, games: np.ndarray, depth: int = 0) -> np.ndarray:
    """[game, die - 1, side]: the value of each die, used as well as it can be."""
    values = np.empty((len(games), 6, estimator.rules.sides), np.float32)
    for start in range(0, len(games), _CHUNK):
        options = options_by_roll(estimator, games[start : start + _CHUNK], depth)
        values[start : start + _CHUNK] = options.values.take(options.best, axis=0).reshape(-1, *values.shape[1:])
    return values


def position_values(estimator: Estimator, games: np.ndarray, depth: int = 0) -> np.ndarray:
    """[game, side] before the roll, looking `depth` rolls ahead. Finished games get their result."""
    over = games["winner"] != NOBODY
    if depth == 0:
        values = estimator.estimate(games)
    else:
        values, going = np.empty((len(games), estimator.rules.sides), np.float32), np.flatnonzero(~over)
        values[going] = roll_values(estimator, games.take(going), depth - 1).mean(axis=1)
    if over.any():
        values[over] = games["winner"][over, None] == np.arange(estimator.rules.sides)
    return values


class ValuePlayer(BatchPlayer):
    """Plays the move after which its side's chance is best, looking `depth` more rolls ahead."""

    def __init__(self, name: str, estimator: Estimator, depth: int = 0) -> None:
        super().__init__(name, estimator.rules)
        self._estimator = estimator
        self.depth = whole_number("depth", depth, 0, MAX_DEPTH)

    def _act(self, games: np.ndarray) -> np.ndarray:
        options = options_in(self._estimator, games, self.depth)
        return options.actions[options.best]

    def win_chances(self, game: Game, *, before_roll: bool = False) -> list[float]:
        """Each player's chance of being among the winners, with the die as it lies or before it is cast."""
        self._require(game.rules)
        if before_roll or game.winners:
            values = position_values(self._estimator, game._state, self.depth)[0]
        else:
            options = options_in(self._estimator, game._state, self.depth)
            values = options.values[options.best[0]]
        return [float(values[player % self.rules.sides]) for player in range(self.rules.players)]

    def move_values(self, game: Game) -> dict[Move, float]:
        """The mover's chance of winning after each legal move."""
        self._require(game.rules)
        if not game._legal:
            return {}
        values = options_in(self._estimator, game._state, self.depth).values
        return dict(zip(game.legal_moves(), values[:, game.player % self.rules.sides].tolist(), strict=True))
