"""An environment's `render`, in each of its modes."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ..common.extras import require_extra
from .raster import draw_frame
from .text import draw_text

if TYPE_CHECKING:
    from ..game import Game, Move


class Screen:
    def __init__(self, mode: str | None, fps: int) -> None:
        if mode == "human":
            require_extra("window", 'render_mode="human"', "pygame")
        self._mode, self._fps = mode, fps
        self.last_move: Move | None = None
        self._clock: Any = None  # set while the window is open

    def show(self, game: Game, last_move: Move | None = None) -> None:
        """Note a change of the game. A window shows it at once."""
        self.last_move = last_move
        if self._mode == "human":
            self.render(game)

    def render(self, game: Game) -> np.ndarray | str | None:
        if self._mode is None:
            warnings.warn("render() draws nothing without a render_mode.", stacklevel=3)
            return None
        if self._mode == "ansi":
            return draw_text(game, self.last_move)
        frame = draw_frame(game, self.last_move)
        if self._mode == "rgb_array":
            return frame
        self._display(frame)
        return None

    def _display(self, frame: np.ndarray) -> None:
        import pygame

        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        window = pygame.display.get_surface() if self._clock else None
        if window is None:
            pygame.display.init()
            pygame.display.set_caption("Aggravation")
            window, self._clock = pygame.display.set_mode(picture.get_size()), pygame.time.Clock()
        window.blit(picture, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self._fps)

    def close(self) -> None:
        if self._clock:
            import pygame

            pygame.display.quit()
            self._clock = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_clock": None}
