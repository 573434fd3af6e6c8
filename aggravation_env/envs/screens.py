"""Drawing the games of a vector environment, as `gymnasium.make` would have each one drawn."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..common.pickling import OwnsArrays
from ..engine.layout import NOBODY, PASS
from ..render.screen import Screen
from ..states import States
from .learner_games import LearnerGames
from .options import RENDER_FPS

EVERY_FRAME = "_list"  # Gymnasium's ending for a mode in which `render` gives all frames since its last call


class Screens(OwnsArrays):
    def __init__(self, games: LearnerGames, mode: str | None) -> None:
        self._games, self._mode = games, mode or ""
        self._screen = Screen(self._mode.removesuffix(EVERY_FRAME) or None, RENDER_FPS)
        self._frames: dict[int, list[Any]] = {}
        self._before: States | None = None
        self._actions = np.full(games.size, PASS)  # the learners' last moves, which a frame marks

    def show_step(self, before: States, actions: np.ndarray, illegal: np.ndarray, begun: np.ndarray) -> None:
        self._before, self._actions = before, np.where(illegal | (before.winner != NOBODY), PASS, actions)
        self.show(np.flatnonzero(begun), np.arange(self._games.size))

    def show(self, begun: np.ndarray, changed: np.ndarray) -> None:
        self._actions[begun] = PASS
        if self._mode.endswith(EVERY_FRAME):
            self._frames |= {row: [] for row in begun.tolist()}
            for row in changed.tolist():
                self._frames.setdefault(row, []).append(self._frame(row))
        elif self._mode == "human":
            for row in changed.tolist():
                self._frame(row)

    def render(self, row: int) -> Any:
        return self._frames.pop(row, []) if self._mode.endswith(EVERY_FRAME) else self._frame(row)

    def _frame(self, row: int) -> Any:
        action = int(self._actions[row])
        self._screen.last_move = self._before.game(row, 0)._move(action) if self._before and action != PASS else None
        return self._screen.render(self._games.game(row))

    def close(self) -> None:
        self._screen.close()
