"""The Gymnasium environment: one seat against opponents."""

from __future__ import annotations

import copy
from typing import Any

import gymnasium
import numpy as np

from ..common.checks import flag, whole_number
from ..common.pickling import OwnsArrays
from ..common.signatures import takes_options_of
from ..engine.dice import keys_for
from ..engine.episodes import ILLEGAL, TERMINATED, TRUNCATED
from ..engine.layout import NOBODY
from ..game import Game
from ..render.screen import Screen
from .learner_games import LearnerGames, Step
from .options import (
    OPTION_SOURCES,
    RENDER_FPS,
    RENDER_MODES,
    parse_options,
    retries_start,
    starting_states,
)
from .spaces import observation_space
from .specs import PlainSpec
from .versions import V0


class AggravationEnv(OwnsArrays, PlainSpec, gymnasium.Env):
    """One seat against opponents: what `gymnasium.make("aggravation_env:Aggravation-v1")` makes.

    It casts the die and passes unusable rolls, so the learner always has a legal action. A win is worth 1, and
    the losers share the opposite. `info` has "action_mask", "seat", "illegal_action", "is_success" and "winners".

    In v1, "winners" is a bool for each player, and the mask is never empty: a won game allows the action 0, and a
    truncated one stops at the learner's next decision. In v0, "is_success" and "winners" come only when the game
    is over, "winners" is a tuple of player numbers, and the last mask is all zeros.
    Calling this class itself makes v0, and v1 is a subclass.
    """

    _version = V0
    metadata: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

    @takes_options_of(*OPTION_SOURCES)
    def __init__(
        self, opponents: Any = "random", seat: int | None = None, *, mask_in_observation: bool = False, **options: Any
    ) -> None:
        """Make the environment. An unknown option or a bad value raises `InputError`.

        Args:
            opponents: Who plays the other seats: anything that `load_player` takes, or a list with one for each seat
                to the learner's left. With teams, the learner's partners are among them.
            seat: The learner's player number. By default it is drawn for each game. Where the seats are unevenly
                spaced some are better than others, so fixing one gives a warning.
            mask_in_observation: Give each observation as a dict of "observation" and "action_mask".
            **options
        """
        parsed = parse_options(options, AggravationEnv)
        self.rules, self.render_mode = parsed.rules, parsed.render_mode
        self._mask_in_observation = flag("mask_in_observation", mask_in_observation)
        self.observation_space = observation_space(self.rules, parsed.observation, self._mask_in_observation)
        self.action_space = gymnasium.spaces.Discrete(self.rules.num_actions)
        self._games = LearnerGames(self._version, parsed, 1, opponents, seat)
        self._screen = Screen(self.render_mode, RENDER_FPS)
        self._over = False

    @property
    def game(self) -> Game:
        """A copy of the game as it stands, dice included."""
        return self._games.game(0)

    @property
    def opponents(self) -> Any:
        """The opponents as they were last given. Setting it calls `set_opponents`."""
        return self._games.opponents.given(0)

    @opponents.setter
    def opponents(self, opponents: Any) -> None:
        self.set_opponents(opponents)

    def set_opponents(self, opponents: Any) -> None:
        """Play against other `opponents` from the next `reset` on. They are given as when the environment is made.

        Raises:
            InputError: They cannot be loaded. The earlier ones stay.
        """
        self._games.opponents.replace([(opponents, 0)])

    def action_masks(self) -> np.ndarray:
        """bool [actions]: the legal actions. `MaskablePPO` looks for this method."""
        return self._games.action_masks(0)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin an episode, and return its first observation and info.

        Args:
            seed: Fixes the dice, the seating and the opponents' random choices, of this game and those that follow.
            options: `{"states": states}` begins at the one position in a `States`, and `{"position": {"marbles":
                ..., "player": ..., "roll": ...}}` at that one. Unless `seat` is set, the learner is its mover. If
                the game ends before the learner has moved, another begins: from "states" at the same position, and
                from "position" at the opening. Any other key is ignored with a warning.

        Raises:
            InputError: The position cannot be used.
            PlayerError: An opponent failed. After either error, the game is unchanged.
        """
        states, keys = starting_states(self.rules, options), keys_for(seed)
        rows, seeded = np.zeros(1, np.int64), np.array([seed is not None])
        step = self._games.reset(rows, keys, seeded, states, retries_start(options))
        super().reset(seed=None if seed is None else int(seed))
        self._over = False
        if self.render_mode:
            self._screen.show(self.game)
        return self._observation(step), self._info(step)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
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
        if before:
            self._screen.show(self.game, None if info["illegal_action"] else before._move(action))
        return self._observation(step), float(step.rewards[0]), terminated, truncated, info

    def _observation(self, step: Step) -> Any:
        if self._mask_in_observation:
            return {"observation": step.observations[0], "action_mask": step.masks[0].copy()}
        return step.observations[0]

    def _info(self, step: Step) -> dict[str, Any]:
        seat = self._games.seat(0)
        info = {"action_mask": step.masks[0], "seat": seat, "illegal_action": bool(step.events[ILLEGAL, 0])}
        if self._over or self._version.always_results:
            winners = self.game.winners if self._over else ()
            info["winners"] = copy.copy(self._games.winners_by_side[winners[0] if winners else NOBODY])
            info["is_success"] = seat in winners
        return info

    def render(self) -> Any:
        """The game as `render_mode` says: text, or an array [560, 512, 3]."""
        return self._screen.render(self.game)

    def close(self) -> None:
        """Close the window, if one is open."""
        self._screen.close()
