"""The native Gymnasium vector environment: one compiled call steps every game.

It stands in for Gymnasium's `SyncVectorEnv`, and so has that one's infos, drawings and view of each game.
"""

from __future__ import annotations

import dataclasses
import difflib
import enum
import functools
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from ..engine.dice import keys_of
from ..engine.episodes import FIRST_WINNER, IDLE_ACTION, ILLEGAL, OVER, SUCCESS, TERMINATED, TRUNCATED
from ..engine.layout import GAME, NOBODY, PASS
from ..game import Game
from ..render import Screen
from ..states import States
from ..util.checks import InputError, action_array, flag, one_of, shown, whole_number, whole_numbers
from ..util.pickling import OwnsArrays
from ..util.seeds import Seeds, game_seeds, is_seed_list
from ..util.threads import exclusive
from .learner_games import LearnerGames
from .options import RENDER_FPS, RENDER_MODES, RESET_OPTIONS, EnvOptions, JsonSpec, option_names, starting_states
from .single import AggravationEnv
from .spaces import batched, observation_space

if TYPE_CHECKING or hasattr(gymnasium.vector, "AutoresetMode"):
    from gymnasium.vector import AutoresetMode
else:  # Gymnasium 1.0 has no names for the modes

    class AutoresetMode(enum.Enum):
        NEXT_STEP, SAME_STEP, DISABLED = "NextStep", "SameStep", "Disabled"


_Info = dict[str, Any]
_MODES = {mode.name.lower(): mode for mode in AutoresetMode}
_LIST_MODES = ("ansi_list", "rgb_array_list")  # in these, `render` gives all frames since its last call
_SINGLE_OPTIONS = frozenset(option_names(AggravationEnv))
_NO_STEP_LIMIT = _UNKNOWN_SEED = -1  # as in Gymnasium
_MAX_STEPS = 2**31 - 1
_NO_ROWS = np.empty(0, np.int64)


class VectorStep(NamedTuple):
    """What one `AggravationVectorEnv.play` did. Where a game was `replaced`, the first three fields show the new one.

    Attributes:
        observations: float32 [n, size]. It is an array even with `mask_in_observation`.
        action_masks: int8 [n, actions].
        seats: int64 [n]: each learner's player number.
        rewards: float64 [n].
        terminated: bool [n].
        truncated: bool [n].
        illegal_action: bool [n].
        winners: bool [n, players]: who has won with this step.
        is_success: bool [n]: whether the learner has.
        replaced: int64 [k]: the games that ended and began anew in this step, as they do in the mode "same_step".
        last_observations: float32 [k, size]: the last of each episode that was replaced.
        last_action_masks: int8 [k, actions]: its last mask.
        last_seats: int64 [k]: the seat that its learner had.
    """

    observations: np.ndarray
    action_masks: np.ndarray
    seats: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    illegal_action: np.ndarray
    winners: np.ndarray
    is_success: np.ndarray
    replaced: np.ndarray
    last_observations: np.ndarray
    last_action_masks: np.ndarray
    last_seats: np.ndarray


class AggravationVectorEnv(OwnsArrays, JsonSpec, VectorEnv):
    """Many games with one learner each: what `gymnasium.make_vec("aggravation_env:Aggravation-v1", n)` makes.

    Each game is played as in `AggravationEnv`, and `info` has the same keys in Gymnasium's vector form. All of them
    are arrays of numbers or bools, "final_obs" included. Threads that share it wait for each other's calls.

    Attributes:
        autoreset_mode: Gymnasium's `AutoresetMode`, as in its own vector environments.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "render_modes": RENDER_MODES,
        "render_fps": RENDER_FPS,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        opponents: Any = "random",
        seat: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int = 1,
        *,
        mask_in_observation: bool = False,
        max_episode_steps: int | None = None,
        copy: bool = True,
        observation_mode: str = "same",
        disable_env_checker: bool | None = None,
        **options: Any,
    ) -> None:
        """Make the environment. An unknown option or a bad value raises `InputError`.

        Args:
            num_envs: The number of games, n.
            opponents: As in `AggravationEnv`.
            seat: As in `AggravationEnv`.
            autoreset_mode: Any of Gymnasium's modes, or its name: "next_step", "same_step" or "disabled".
            threads: How many threads share the work. More than one seldom pays below 10,000 games.
            mask_in_observation: As in `AggravationEnv`.
            max_episode_steps: Truncate an episode at this many steps of the learner, as Gymnasium's `TimeLimit` does.
            copy: As for Gymnasium's `SyncVectorEnv`. Observations never change afterwards, even with False.
            observation_mode: Likewise, "same" or "different". All games have the same space, so both are alike.
            disable_env_checker: As for `gymnasium.make`. A vector environment has no checker in either case.
            **options: The `EnvOptions`, such as `players`, `observation` and `shaping`. `render_mode` may also be
                "ansi_list" or "rgb_array_list".
        """
        list_mode = options.pop("render_mode") if options.get("render_mode") in _LIST_MODES else None
        parsed = EnvOptions.from_keywords(options, AggravationVectorEnv)
        self.rules, self.render_mode = parsed.rules, list_mode or parsed.render_mode
        flag("copy", copy)
        one_of("observation_mode", observation_mode, ("same", "different"))
        flag("disable_env_checker", disable_env_checker or False)
        self._mask_in_observation = flag("mask_in_observation", mask_in_observation)
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self._max_episode_steps = None
        if max_episode_steps not in (None, _NO_STEP_LIMIT):
            self._max_episode_steps = whole_number("max_episode_steps", max_episode_steps, 1, _MAX_STEPS)
        same_step = self.autoreset_mode == AutoresetMode.SAME_STEP
        self._games = LearnerGames(parsed, num_envs, opponents, seat, same_step, threads, self._max_episode_steps)
        self.num_envs, self._lock = self._games.size, self._games._lock
        self._seeds = np.full(self.num_envs, _UNKNOWN_SEED, object)
        self.single_observation_space = observation_space(self.rules, parsed.observation, self._mask_in_observation)
        self.single_action_space = spaces.Discrete(self.rules.num_actions)
        self.observation_space = batched(self.single_observation_space, self.num_envs)
        self.action_space = spaces.MultiDiscrete(np.full(self.num_envs, self.rules.num_actions))
        self._screens = _Screens(self._games, self.render_mode)
        self._everywhere = np.ones(self.num_envs, bool)

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        """The seed that each game was last given, or drew at its first `reset`. It is -1 for a saved game.

        Given to `reset`, here or in Gymnasium's own vector environments, they bring the same games again.
        """
        return tuple(self._seeds)

    @property
    @exclusive
    def states(self) -> States:
        """The positions as they stand. In a game that is not over, the learner is to move and its die is cast."""
        return self._games.states()

    @exclusive
    def game(self, index: int) -> Game:
        """A copy of the game at `index` as it stands. Its dice to come are its own, and differ with each call."""
        return self._games.hand_out(whole_number("index", index, 0, self.num_envs - 1))

    @exclusive
    def action_masks(self) -> np.ndarray:
        """bool [n, actions]: the legal actions, as in `info["action_mask"]`."""
        return self._games.action_masks()

    @exclusive
    def set_opponents(self, opponents: Any, games: Any = None) -> None:
        """Play against other opponents, each game from its next beginning on. Games under way keep theirs.

        Args:
            opponents: As when the environment is made.
            games: The indices of the games that get them. By default all do.

        Raises:
            InputError: They cannot be loaded, or there is no such game. The earlier ones stay.
        """
        rows = slice(None) if games is None else whole_numbers("games", games, 0, self.num_envs - 1, "entry")
        self._games.opponents.replace([(opponents, rows)])

    @exclusive
    def state_dict(self) -> dict[str, np.ndarray]:
        """The games under way, dice included, as arrays [n, ...] to save with a checkpoint. It needs no pickle.

        A game that began before `set_opponents` is saved with the new opponents in its seats.
        """
        return self._games.state_dict()

    @exclusive
    def load_state_dict(self, arrays: Mapping[str, Any]) -> Any:
        """Go on with saved games, in place of a `reset`, and return their observations.

        Args:
            arrays: The `state_dict` of an environment with the same size, options and opponents.

        Raises:
            InputError: They do not fit this environment. No game changes.
        """
        self._games.load_state_dict(arrays)
        self._seeds[:] = _UNKNOWN_SEED
        self._screens.show(rows := np.arange(self.num_envs), rows)
        return self._shown(self._games.observations(), self._games.action_masks().view(np.int8))

    @exclusive
    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin new games, and return the observations [n, size] and the info.

        Args:
            seed: One seed, or a list with one for each game. One seed is spread over the games, so that no two seeds
                share a game: game 0 takes it as it is, and `np_random_seed` tells those of the others. That differs
                from Gymnasium's own vector environments, in which game `i` takes `seed + i`.
            options: `{"states": states}` begins each game at its row of a `States`, or all at a single position.
                A game casts the die if that is still to do. Unless `seat` is set, the learner is the mover there.
                The games that follow these begin from the opening.
                "position" is as in `AggravationEnv`. "reset_mask", bool [n], resets only some of the games.
                Any other key is ignored with a warning.

        Raises:
            InputError: The states have other rules or another length, or a game in them is finished.
            PlayerError: An opponent failed. After either error, no game has changed.
        """
        states = starting_states(self.rules, options, self.num_envs, (*RESET_OPTIONS, "reset_mask"))
        where, seeds = self._games_to_reset(options), game_seeds(seed, self.num_envs)
        given: Any = seed if is_seed_list(seed) else [seed]
        seeded = where & (np.array([one is not None for one in given]) | (not self._games.started))
        rows = np.flatnonzero(where)
        step = self._games.reset(rows, keys_of(seeds[rows]), seeded[rows], states)
        self._seeds[seeded] = seeds[seeded]
        if seeded[0]:
            super().reset(seed=self._seeds[0])
        self._screens.show(rows, rows)
        outcome = step.events[ILLEGAL], step.events[FIRST_WINNER:].T, step.events[SUCCESS]
        return self._shown(step.observations, step.masks), _info(step.masks, self._games.seats(), *outcome, where)

    def _games_to_reset(self, options: dict[str, Any] | None) -> np.ndarray:
        mask = options.get("reset_mask") if options else None
        if mask is None:
            return self._everywhere
        if not isinstance(mask, np.ndarray) or mask.dtype != bool or mask.shape != (self.num_envs,):
            raise InputError(f"reset_mask must be a bool array of shape ({self.num_envs},), not {shown(mask)}.")
        if not mask.all():
            self._games.require_started()
        return mask

    @exclusive
    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Play `actions`, integers [n], and the opponents' rolls up to each learner's next move.

        A game that ended at the last step only begins anew, whatever its action, and one that was won before the
        learner's first move only ends. Those may also be given `PASS`, so `player.act(env.states)` fits as it is.

        Returns:
            The observations [n, size], the rewards [n], terminated [n], truncated [n] and the info.

        Raises:
            InputError: An action is not in the action space, or is illegal under `illegal_action="raise"`.
            PlayerError: An opponent failed. After either error, no game has changed.
        """
        step = self.play(actions)
        outcome = step.illegal_action, step.winners, step.is_success
        if not len(step.replaced):
            info = _info(step.action_masks, step.seats, *outcome, self._everywhere)
        else:  # those games have given way to new ones, in which nothing has happened yet
            ended = step.terminated | step.truncated
            so_far = step.illegal_action & ~ended, np.zeros(step.winners.shape, bool), np.zeros(self.num_envs, bool)
            info = _info(step.action_masks, step.seats, *so_far, self._everywhere)
            masks, seats = step.action_masks.copy(), step.seats.copy()
            masks[step.replaced], seats[step.replaced] = step.last_action_masks, step.last_seats
            observations = np.zeros((self.num_envs, *step.last_observations.shape[1:]), np.float32)
            observations[step.replaced] = step.last_observations
            final = {"final_obs": self._shown(observations, masks), "final_info": _info(masks, seats, *outcome, ended)}
            info |= _present(final, ended)
        return self._shown(step.observations, step.action_masks), step.rewards, step.terminated, step.truncated, info

    @exclusive
    def play(self, actions: Any) -> VectorStep:
        """As `step` with these `actions`, but quicker: it returns a `VectorStep`, and no wrapper sees it."""
        checked = self._checked(actions)
        if self.autoreset_mode == AutoresetMode.DISABLED and self._games.ended().any():
            raise RuntimeError('A game is over and autoreset is off. Call reset(options={"reset_mask": done}).')
        before = self._games.records() if self.render_mode else None
        observations, masks, rewards, events = self._games.step(checked)
        same_step = self.autoreset_mode == AutoresetMode.SAME_STEP
        replaced = (events[TERMINATED] | events[TRUNCATED]).nonzero()[0] if same_step else _NO_ROWS
        if before is not None:
            begun = replaced if same_step else np.flatnonzero(before["phase"] == OVER)
            self._screens.show_step(before, checked, events[ILLEGAL], begun)
        outcome = events[TERMINATED], events[TRUNCATED], events[ILLEGAL], events[FIRST_WINNER:].T, events[SUCCESS]
        return VectorStep(
            observations, masks, self._games.seats(), rewards, *outcome, replaced, *self._games.ends(replaced)
        )

    def _checked(self, actions: Any) -> np.ndarray:
        """`actions` as an array within the action space. A game that ignores its action may have `PASS`."""
        shape = self.num_envs, self.rules.num_actions
        try:
            return action_array(actions, *shape)
        except InputError:  # only now are the games looked at, which keeps the usual step quick
            if not (idle := self._games.without_move()).any():
                raise
        given = action_array(actions, *shape, PASS)
        return action_array(np.where(idle & (given == PASS), IDLE_ACTION, given), *shape)

    def _shown(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        return {"observation": observations, "action_mask": masks.copy()} if self._mask_in_observation else observations

    @exclusive
    def render(self) -> tuple[Any, ...]:
        """Each game as `render_mode` says: text, or an array [560, 512, 3].

        With "ansi_list" or "rgb_array_list", it is a list of the game's frames since the last call.
        """
        return tuple(map(self._screens.render, range(self.num_envs)))

    def close_extras(self, **kwargs: Any) -> None:
        """Close the window, if one is open. `close` calls this, and `kwargs` are not used."""
        if hasattr(self, "_screens"):  # Gymnasium 1.0 closes even an environment whose options were refused
            self._screens.close()

    @functools.cached_property
    def envs(self) -> list[SubEnv]:
        """A view of each game, with the attributes and methods of `AggravationEnv` but for `reset` and `step`."""
        return [SubEnv(self, index) for index in range(self.num_envs)]

    @exclusive
    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """For each of `envs`, the attribute `name`, or what that method returns for `args` and `kwargs`."""
        if name == "set_opponents":  # so that they are loaded once
            self.set_opponents(*args, **kwargs)
            return (None,) * self.num_envs
        found = (getattr(env, name) for env in self.envs)
        return tuple(one(*args, **kwargs) if callable(one) and name != "opponents" else one for one in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """The attribute `name` of each of `envs`, as `call` gives it."""
        return self.call(name)

    @exclusive
    def set_attr(self, name: str, values: Any) -> None:
        """Set the attribute `name` of each of `envs`. `values` is one value, or a list or tuple with one for each game.

        Raises:
            InputError: `name` is an option other than "opponents", or the list has the wrong length.
        """
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(each) != self.num_envs:
            raise InputError(
                f"set_attr takes one value, or a list of {self.num_envs} with one for each game, not of {len(each)}. "
                "To give one opponent for each seat, call set_opponents."
            )
        if name == "opponents":
            games: dict[int, list[int]] = {}  # by the value's identity, so that each is loaded once
            for index, value in enumerate(each):
                games.setdefault(id(value), []).append(index)
            self._games.opponents.replace([(each[rows[0]], rows) for rows in games.values()])
        else:
            for env, value in zip(self.envs, each, strict=True):
                setattr(env, name, value)


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    for name, known in _MODES.items():
        if mode in (known, known.value, name.replace("_", "-")):
            return known
    return _MODES[one_of("autoreset_mode", mode, _MODES)]


def _info(
    masks: np.ndarray, seats: np.ndarray, illegal: np.ndarray, winners: np.ndarray, won: np.ndarray, where: np.ndarray
) -> _Info:
    """The info of the games `where`."""
    info = {
        "action_mask": masks,
        "seat": seats,
        "illegal_action": illegal,
        "winners": winners.copy(),
        "is_success": won,
    }
    return _present(info, where)


def _present(info: _Info, where: np.ndarray) -> _Info:
    """Gymnasium's vector form of an info: beside each key, `_key` says which games have it."""
    return {**info, **{f"_{key}": where.copy() for key in info}}


class _Screens(OwnsArrays):
    """Draws the games. A frame is made only when it is wanted, since the SB3 adapter trains with a render mode."""

    def __init__(self, games: LearnerGames, mode: str | None) -> None:
        self._games, self._mode = games, mode
        self._screen = Screen(mode and mode.removesuffix("_list"), RENDER_FPS)
        self._frames: dict[int, list[Any]] = {}
        # A frame marks the learner's last move: its action, and the position in which that was played.
        self._actions = np.full(games.size, PASS)
        self._before = np.empty(0, GAME)

    def show_step(self, before: np.ndarray, actions: np.ndarray, illegal: np.ndarray, begun: np.ndarray) -> None:
        self._before, self._actions = before, actions
        actions[illegal] = PASS
        self.show(begun, range(self._games.size))

    def show(self, begun: np.ndarray, changed: Iterable[int]) -> None:
        """Note that the games `changed` have a new position, and that those `begun` are new games."""
        self._actions[begun] = PASS
        if self._mode in _LIST_MODES:
            self._frames |= {row: [] for row in begun.tolist()}
            for row in map(int, changed):
                self._frames.setdefault(row, []).append(self._frame(row))
        elif self._mode == "human":
            for row in changed:
                self._frame(row)

    def render(self, row: int) -> Any:
        return self._frames.pop(row, []) if self._mode in _LIST_MODES else self._frame(row)

    def _frame(self, row: int) -> Any:
        action, self._screen.last_move = int(self._actions[row]), None
        if action != PASS and self._before["winner"][row] == NOBODY:
            self._screen.last_move = Game._from_record(self._games.rules, self._before[row])._move(action)
        return self._screen.render(self._games.game(row))

    def close(self) -> None:
        self._screen.close()


def _shared(name: str) -> Any:
    return property(lambda self: getattr(self._vector, name))


class SubEnv:
    """One game of a vector environment. It has what `AggravationEnv` has, but for `reset` and `step`."""

    observation_space, action_space = _shared("single_observation_space"), _shared("single_action_space")
    rules, render_mode, metadata = _shared("rules"), _shared("render_mode"), _shared("metadata")
    task = _shared("task")  # if the vector has one
    np_random = _shared("np_random")

    def __init__(self, vector: AggravationVectorEnv, index: int) -> None:
        self._vector, self._index = vector, index

    @property
    def unwrapped(self) -> SubEnv:
        return self

    @property
    def spec(self) -> EnvSpec | None:
        if (spec := self._vector.spec) is None:
            return None
        options = {name: option for name, option in spec.kwargs.items() if name in _SINGLE_OPTIONS or name == "task"}
        return dataclasses.replace(spec, kwargs=options, max_episode_steps=self._vector._max_episode_steps)

    @property
    def np_random_seed(self) -> int:
        return self._vector._seeds[self._index]

    @property
    def game(self) -> Game:
        return self._vector.game(self._index)

    @property
    def opponents(self) -> Any:
        return self._vector._games.opponents.given(self._index)

    def set_opponents(self, opponents: Any) -> None:
        self._vector.set_opponents(opponents, [self._index])

    def action_masks(self) -> np.ndarray:
        return self._vector._games.action_masks(self._index)

    def render(self) -> Any:
        return self._vector._screens.render(self._index)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "opponents":
            self.set_opponents(value)
        elif name in _SINGLE_OPTIONS or name == "max_episode_steps" or hasattr(SubEnv, name):
            raise InputError(f"{name} is fixed when the environment is made. Only the opponents can change later.")
        else:
            if not name.startswith("_") and difflib.get_close_matches(name, ["opponents"], cutoff=0.8):
                warnings.warn(f"Setting {name} changes no opponents. Did you mean opponents?", stacklevel=3)
            super().__setattr__(name, value)
