"""The Gymnasium environment: one seat against opponents."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

from ..engine.dice import keys_for
from ..engine.episodes import FIRST_WINNER, ILLEGAL, SUCCESS, TERMINATED, TRUNCATED
from ..engine.layout import PASS
from ..game import Game
from ..render import Screen
from ..util.checks import flag, whole_number
from ..util.pickling import OwnsArrays
from ..util.seeds import one_seed
from ..util.threads import exclusive
from .learner_games import LearnerGames, Step
from .options import RENDER_FPS, RENDER_MODES, EnvOptions, JsonSpec, starting_states
from .spaces import observation_space


class AggravationEnv(OwnsArrays, JsonSpec, gymnasium.Env):
    """One seat against opponents: what `gymnasium.make("aggravation_env:Aggravation-v1")` makes.

    It casts the die and passes unusable rolls, so the learner always has a legal action. A win is worth 1, and
    the losers share the opposite. `info` has "action_mask", "seat", "illegal_action", "is_success" and "winners".

    "winners" is a bool for each player. The mask is never empty: a won game allows the action 0, and a truncated one
    stops at the learner's next decision. A game that is won before the learner has moved still counts. Its episode
    begins at its last position, and the first step ends it with its result, whatever the action.
    """

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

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
            **options: The `EnvOptions`, such as `players`, `observation` and `shaping`.
        """
        parsed = EnvOptions.from_keywords(options, AggravationEnv)
        self.rules, self.render_mode = parsed.rules, parsed.render_mode
        self._mask_in_observation = flag("mask_in_observation", mask_in_observation)
        self.observation_space = observation_space(self.rules, parsed.observation, self._mask_in_observation)
        self.action_space = gymnasium.spaces.Discrete(self.rules.num_actions)
        self._games = LearnerGames(parsed, 1, opponents, seat)
        self._lock = self._games._lock
        self._screen = Screen(self.render_mode, RENDER_FPS)
        self._over = self._was_won_at_reset = False

    @property
    @exclusive
    def game(self) -> Game:
        """A copy of the game as it stands. Its dice to come are its own, and differ each time that it is read."""
        return self._games.hand_out(0)

    @property
    def opponents(self) -> Any:
        """The opponents as they were last given. Setting it calls `set_opponents`."""
        return self._games.opponents.given(0)

    @opponents.setter
    def opponents(self, opponents: Any) -> None:
        self.set_opponents(opponents)

    @exclusive
    def set_opponents(self, opponents: Any) -> None:
        """Play against other `opponents` from the next `reset` on. They are given as when the environment is made.

        Raises:
            InputError: They cannot be loaded. The earlier ones stay.
        """
        self._games.opponents.replace([(opponents, 0)])

    @exclusive
    def action_masks(self) -> np.ndarray:
        """bool [actions]: the legal actions. `MaskablePPO` looks for this method."""
        return self._games.action_masks(0)

    @exclusive
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin an episode, and return its first observation and info.

        Args:
            seed: Fixes the dice, the seating and the opponents' random choices, of this game and those that follow.
            options: `{"states": states}` begins at the one position in a `States`, and `{"position": {"marbles":
                ..., "player": ..., "roll": ...}}` at that one. Unless `seat` is set, the learner is its mover. Any
                other key is ignored with a warning.

        Raises:
            InputError: The position cannot be used.
            PlayerError: An opponent failed. After either error, the game is unchanged.
        """
        states = starting_states(self.rules, options)
        if seed is None and not self._games.started:
            seed = one_seed(None)  # so that `np_random_seed` tells it
        step = self._games.reset(np.zeros(1, np.int64), keys_for(seed), np.array([seed is not None]), states)
        super().reset(seed=None if seed is None else int(seed))
        self._over, self._was_won_at_reset = False, bool(self._games.without_move()[0])
        self._seat = int(self._games.seats()[0])
        if self.render_mode:
            self._screen.show(self._games.game(0))
        return self._observation(step), self._info(step)

    @exclusive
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
        action = whole_number("An action", action, PASS if self._was_won_at_reset else 0, self.rules.num_actions - 1)
        before = self._games.game(0) if self.render_mode else None
        step = self._games.step(np.array([action], np.int64))
        terminated, truncated = step.events.item(TERMINATED), step.events.item(TRUNCATED)
        self._over = terminated or truncated
        info = self._info(step)
        if before:
            moved = not (info["illegal_action"] or self._was_won_at_reset)
            self._screen.show(self._games.game(0), before._move(action) if moved else None)
        return self._observation(step), step.rewards.item(), terminated, truncated, info

    def _observation(self, step: Step) -> Any:
        if self._mask_in_observation:
            return {"observation": step.observations[0], "action_mask": step.masks[0].copy()}
        return step.observations[0]

    def _info(self, step: Step) -> dict[str, Any]:
        return {
            "action_mask": step.masks[0],
            "seat": self._seat,
            "illegal_action": step.events.item(ILLEGAL),
            "winners": step.events[FIRST_WINNER:, 0],
            "is_success": step.events.item(SUCCESS),
        }

    @exclusive
    def render(self) -> Any:
        """The game as `render_mode` says: text, or an array [560, 512, 3]."""
        return self._screen.render(self._games.game(0))

    def close(self) -> None:
        """Close the window, if one is open."""
        self._screen.close()
