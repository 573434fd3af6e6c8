"""The Gymnasium environment: one seat against opponents."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

from ..checks import whole_number
from ..engine.dice import keys_for
from ..game import Game
from ..position import position_option
from ..render.screen import Screen
from .episodes import ILLEGAL, TERMINATED, TRUNCATED
from .learner_games import LearnerGames, Step
from .opponents import Opponents
from .options import RENDER_FPS, RENDER_MODES, EnvOptions, observation_space


class AggravationEnv(gymnasium.Env):
    metadata: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(self, opponents: Opponents = "random", seat: int | None = None, **options: Any) -> None:
        parsed = EnvOptions.parse(options, "opponents", "seat")
        self.rules, self.render_mode = parsed.rules, parsed.render_mode
        self.observation_space = observation_space(self.rules, parsed.kind)
        self.action_space = gymnasium.spaces.Discrete(self.rules.num_actions)
        self._games = LearnerGames(parsed, 1, opponents, seat)
        self._screen = Screen(self.render_mode, RENDER_FPS)
        self._over = False

    @property
    def game(self) -> Game:
        """A copy of the game as it stands, dice included."""
        return self._games.game(0)

    def action_masks(self) -> np.ndarray:
        return self._games.action_masks()[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        position, keys = position_option(self.rules, options), keys_for(seed)
        super().reset(seed=None if seed is None else int(seed))
        step = self._games.reset(np.zeros(1, np.int64), keys, np.array([seed is not None]), position)
        self._over = False
        if self.render_mode:
            self._screen.show(self.game)
        return step.observations[0], self._info(step)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._over:
            raise RuntimeError("The episode is over. Call reset().")
        action = whole_number("An action", action, 0, self.rules.num_actions - 1)
        before = self.game if self.render_mode else None
        step = self._games.step(np.array([action], np.int64))
        terminated, truncated = bool(step.events[TERMINATED, 0]), bool(step.events[TRUNCATED, 0])
        self._over = terminated or truncated
        info = self._info(step)
        if self._over:
            info["winners"] = self.game.winners
            info["is_success"] = info["seat"] in info["winners"]
        if before:
            self._screen.show(self.game, None if info["illegal_action"] else before._move(action))
        return step.observations[0], float(step.rewards[0]), terminated, truncated, info

    def _info(self, step: Step) -> dict[str, Any]:
        return {
            "action_mask": step.masks[0],
            "seat": int(self._games.games["seat"][0]),
            "illegal_action": bool(step.events[ILLEGAL, 0]),
        }

    def render(self) -> Any:
        return self._screen.render(self.game)

    def close(self) -> None:
        self._screen.close()
