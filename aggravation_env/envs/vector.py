"""The native Gymnasium vector environment: one compiled call steps every game."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..common.checks import InputError, action_array, one_of, shown, whole_number
from ..common.signatures import takes_options_of
from ..engine.dice import keys_for
from ..engine.episodes import FIRST_WINNER, ILLEGAL, TERMINATED, TRUNCATED
from ..game import Game
from ..render.screen import Screen
from ..rules import members
from ..states import States
from .learner_games import LearnerGames, Step
from .options import OPTION_SOURCES, RENDER_FPS, observation_space, parse_options, retries_start, starting_states

_MODES = {mode.name.lower(): mode for mode in AutoresetMode}


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    for name, known in _MODES.items():
        if mode in (known, known.value, name.replace("_", "-")):
            return known
    return _MODES[one_of("autoreset_mode", mode, _MODES)]


class AggravationVectorEnv(VectorEnv):
    """Many games with one learner each: what `gymnasium.make_vec("aggravation_env:Aggravation-v0", n)` makes.

    Each game is played as in `AggravationEnv`, and `info` has the same keys in Gymnasium's vector form.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": ["ansi", "rgb_array"],
        "render_fps": RENDER_FPS,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    @takes_options_of(*OPTION_SOURCES)
    def __init__(
        self,
        num_envs: int = 1,
        opponents: Any = "random",
        seat: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int = 1,
        **options: Any,
    ) -> None:
        """Make the environment. An unknown option or a bad value raises `InputError`.

        Args:
            num_envs: The number of games, n.
            opponents: Who plays the other seats: anything that `load_player` takes, or a list with one for each seat
                to the learner's left. With teams, the learner's partners are among them.
            seat: The learner's player number. By default it is drawn for each game.
            autoreset_mode: Any of Gymnasium's modes, or its name: "next_step", "same_step" or "disabled".
            threads: How many threads share the work. It pays from about 10,000 games.
            **options
        """
        parsed = parse_options(options, AggravationVectorEnv)
        self.rules, self.render_mode = parsed.rules, parsed.render_mode
        if self.render_mode:
            one_of("render_mode of a vector environment", self.render_mode, self.metadata["render_modes"])
        self._mode = _autoreset_mode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self._mode}
        same_step = self._mode == AutoresetMode.SAME_STEP
        self._games = LearnerGames(parsed, num_envs, opponents, seat, same_step, threads)
        self.num_envs = self._games.size
        self.single_observation_space = observation_space(self.rules, parsed.observation)
        self.single_action_space = spaces.Discrete(self.rules.num_actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = spaces.MultiDiscrete(np.full(self.num_envs, self.rules.num_actions))
        self._screen = Screen(self.render_mode, RENDER_FPS)
        self._seats, self._everywhere = np.zeros(self.num_envs, np.int64), np.ones(self.num_envs, bool)

    @property
    def states(self) -> States:
        """The positions as they stand. In a game that is not over, the learner is to move and its die is cast."""
        return self._games.states()

    def game(self, index: int) -> Game:
        """A copy of the game at `index` as it stands, dice included."""
        return self._games.game(whole_number("index", index, 0, self.num_envs - 1))

    def action_masks(self) -> np.ndarray:
        """bool [n, actions]: the legal actions. A game that has ended and is not yet reset has none."""
        return self._games.action_masks()

    def state_dict(self) -> dict[str, np.ndarray]:
        """The games under way, dice included, as arrays [n, ...] to save with a checkpoint. It needs no pickle."""
        return self._games.state_dict()

    def load_state_dict(self, arrays: Mapping[str, Any]) -> np.ndarray:
        """Go on with saved games, in place of a `reset`, and return their observations.

        Args:
            arrays: The `state_dict` of an environment with the same size, options and opponents.

        Raises:
            InputError: They do not fit this environment. No game changes.
        """
        self._games.load_state_dict(arrays)
        self._seats = self._games.seats()
        return self._games.observations()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Begin new games, and return the observations [n, size] and the info.

        Args:
            seed: Game `i` takes `seed + i`, or its entry of a list.
            options: `{"states": states}` begins each game at its row of a `States`, or all at a single position.
                A game casts the die if that is still to do. Unless `seat` is set, the learner is the mover there.
                One that ends before the learner has moved is tried again with other dice. The games that follow
                these begin from the opening.
                "position" is as in `AggravationEnv`. "reset_mask", bool [n], resets only some of the games.

        Raises:
            InputError: The states have other rules or another length, or a game in them is finished or gives the
                learner no move. No game changes.
        """
        states, rows = starting_states(self.rules, options, self.num_envs), self._rows_to_reset(options)
        if isinstance(seed, list | tuple):
            if len(seed) != self.num_envs:
                raise InputError(f"A list of seeds needs {self.num_envs}, one for each game, not {len(seed)}.")
            keys = np.concatenate([keys_for(one) for one in seed])
            seeded = np.array([one is not None for one in seed])
        else:
            keys, seeded = keys_for(seed, self.num_envs), np.full(self.num_envs, seed is not None)
            super().reset(seed=None if seed is None else whole_number("seed", seed, 0))
        step = self._games.reset(rows, keys[rows], seeded[rows], states, retries_start(options))
        return step.observations, self._info(step)

    def _rows_to_reset(self, options: dict[str, Any] | None) -> np.ndarray:
        mask = options.get("reset_mask") if options else None
        if mask is None:
            return np.arange(self.num_envs)
        if not isinstance(mask, np.ndarray) or mask.dtype != bool or mask.shape != (self.num_envs,):
            raise InputError(f"reset_mask must be a bool array of shape ({self.num_envs},), not {shown(mask)}.")
        if not mask.all():
            self._games.require_started()
        return np.flatnonzero(mask)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Play `actions`, integers [n], and the opponents' rolls up to each learner's next move.

        Returns:
            The observations [n, size], the rewards [n], terminated [n], truncated [n] and the info.

        Raises:
            InputError: An action is not in the action space, or is illegal under `illegal_action="raise"`.
            PlayerError: An opponent failed. After either error, no game has changed.
        """
        checked = action_array(actions, self.num_envs, self.rules.num_actions)
        if self._mode == AutoresetMode.DISABLED and self._games.ended().any():
            raise RuntimeError('A game is over and autoreset is off. Call reset(options={"reset_mask": done}).')
        seats = self._seats
        step = self._games.step(checked)
        terminated, truncated = step.events[TERMINATED], step.events[TRUNCATED]
        info, ended = self._info(step), terminated | truncated
        if ended.any():
            self._add_results(info, step, seats, ended)
        return step.observations, step.rewards, terminated, truncated, info

    def _info(self, step: Step) -> dict[str, Any]:
        self._seats = self._games.seats()
        columns = {
            "action_mask": step.masks,
            "seat": self._seats.copy(),
            "illegal_action": step.events[ILLEGAL],
        }
        return _present(columns, self._everywhere)

    def _add_results(self, info: dict[str, Any], step: Step, seats: np.ndarray, ended: np.ndarray) -> None:
        won = step.events[FIRST_WINNER:]
        teams = np.empty(self.rules.sides + 1, object)
        for side in range(-1, self.rules.sides):
            teams[side] = members(self.rules, side)
        rows = np.flatnonzero(ended)
        winners, success = np.empty(self.num_envs, object), np.zeros(self.num_envs, bool)
        winners[rows] = teams[np.where(won[:, rows].any(axis=0), won[:, rows].argmax(axis=0), -1)]
        success[rows] = won[seats[rows] % self.rules.sides, rows]
        results = {"winners": winners, "is_success": success}
        if self._mode != AutoresetMode.SAME_STEP:
            info.update(_present(results, ended))
            return
        results.update(action_mask=np.zeros_like(step.masks), seat=seats, illegal_action=step.events[ILLEGAL])
        info["illegal_action"] = step.events[ILLEGAL] & ~ended
        final = np.empty(self.num_envs, object)
        final[rows] = np.fromiter(self._games.final_observations(rows), object, len(rows))
        info.update(_present({"final_obs": final, "final_info": _present(results, ended)}, ended))

    def render(self) -> tuple[Any, ...]:
        """Each game as `render_mode` says: text, or an array [560, 512, 3]."""
        return tuple(self._screen.render(self.game(index)) for index in range(self.num_envs))


def _present(columns: dict[str, Any], where: np.ndarray) -> dict[str, Any]:
    """Gymnasium's form of vector info: beside each key, `_key` says which games have it."""
    return {**columns, **{f"_{key}": where.copy() for key in columns}}
