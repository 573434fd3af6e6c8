"""The Gymnasium environment: one seat against opponents."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

from ..common.checks import whole_number
from ..common.signatures import takes_options_of
from ..engine.dice import keys_for
from ..engine.episodes import ILLEGAL, TERMINATED, TRUNCATED
from ..game import Game
from ..render.screen import Screen
from .learner_games import LearnerGames, Step
from .options import (
    OPTION_SOURCES,
    RENDER_FPS,
    RENDER_MODES,
    observation_space,
    parse_options,
    retries_start,
    starting_states,
)


class AggravationEnv(gymnasium.Env):
    """One seat against opponents: what `gymnasium.make("aggravation_env:Aggravation-v0")` makes.

    It casts the die and passes unusable rolls, so the learner always has a legal action. A win is worth 1, and
    the losers share the opposite. `info` has "action_mask", "seat" and "illegal_action", and at the end of an
    episode "winners" and "is_success".
    """

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

    @takes_options_of(*OPTION_SOURCES)
    def __init__(self, opponents: Any = "random", seat: int | None = None, **options: Any) -> None:
        """Make the environment. An unknown option or a bad value raises `InputError`.

        Args:
            opponents: Who plays the other seats: anything that `load_player` takes, or a list with one for each seat
                to the learner's left. With teams, the learner's partners are among them.
            seat: The learner's player number. By default it is drawn for each game.
            **options
        """
        parsed = parse_options(options, AggravationEnv)
        self.rules, self.render_mode = parsed.rules, parsed.render_mode
        self.observation_space = observation_space(self.rules, parsed.observation)
        self.action_space = gymnasium.spaces.Discrete(self.rules.num_actions)
        self._games = LearnerGames(parsed, 1, opponents, seat)
        self._screen = Screen(self.render_mode, RENDER_FPS)
        self._over = False

    @property
    def game(self) -> Game:
        """A copy of the game as it stands, dice included."""
        return self._games.game(0)

    def action_masks(self) -> np.ndarray:
        """bool [actions]: the legal actions. `MaskablePPO` looks for this method."""
        return self._games.action_masks()[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Begin an episode, and return its first observation and info.

        Args:
            seed: Fixes the dice, the seating and the opponents' random choices, of this game and those that follow.
            options: `{"states": states}` begins at the one position in a `States`, and `{"position": {"marbles":
                ..., "player": ..., "roll": ...}}` at that one. Unless `seat` is set, the learner is its mover. If
                the game ends before the learner has moved, another begins: from "states" at the same position, and
                from "position" at the opening.
        """
        states, keys = starting_states(self.rules, options), keys_for(seed)
        super().reset(seed=None if seed is None else int(seed))
        rows, seeded = np.zeros(1, np.int64), np.array([seed is not None])
        step = self._games.reset(rows, keys, seeded, states, retries_start(options))
        self._over = False
        if self.render_mode:
            self._screen.show(self.game)
        return step.observations[0], self._info(step)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Play `action`, and the opponents' rolls up to the learner's next move.

        Returns:
            The observation, the reward, terminated, truncated and the info.

        Raises:
            InputError: `action` is not in the action space, or is illegal under `illegal_action="raise"`.
            PlayerError: An opponent failed. The game is unchanged.
        """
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
            "seat": self._games.seat(0),
            "illegal_action": bool(step.events[ILLEGAL, 0]),
        }

    def render(self) -> Any:
        """The game as `render_mode` says: text, or an array [560, 512, 3]."""
        return self._screen.render(self.game)

    def close(self) -> None:
        """Close the window, if one is open."""
        self._screen.close()
