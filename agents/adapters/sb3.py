"""The native vector environment as a Stable-Baselines3 `VecEnv`, with the records that SB3's `Monitor` keeps."""

from __future__ import annotations

import array
import itertools
import os
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.monitor import Monitor, ResultsWriter
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from aggravation_env import TASK_IDS, AggravationVectorEnv, InputError
from aggravation_env.util.checks import shown
from aggravation_env.util.files import user_path
from aggravation_env.util.pickling import OwnsArrays
from aggravation_env.util.seeds import Seeds, game_seeds
from aggravation_env.util.threads import GamesLock, exclusive

_Info = dict[str, Any]
_ENV_IDS = ("Aggravation-v1", *TASK_IDS)
_CUT_SHORT = "TimeLimit.truncated"
_HEADER_LINES = 2  # of a log of episodes
# The attributes of a `Monitor`: its lists, each with its key in an episode's info, and the methods that return one.
_LISTS = {"episode_returns": "r", "episode_lengths": "l", "episode_times": "t"}
_GETTERS = {
    "get_episode_rewards": "episode_returns",
    "get_episode_lengths": "episode_lengths",
    "get_episode_times": "episode_times",
    "get_total_steps": "total_steps",
}
_MONITOR_ATTRIBUTES = frozenset((*_LISTS, *_GETTERS, "total_steps", "t_start"))


class AggravationVecEnv(OwnsArrays, VecEnv):
    """It behaves as a `DummyVecEnv` of environments under `Monitor`, which is what `make_vec_env` makes."""

    def __init__(
        self, env_id: str, num_envs: int, seed: Seeds, monitor_dir: str | os.PathLike | None, options: _Info
    ) -> None:
        name = str(env_id).removeprefix("aggravation_env:")
        if name not in _ENV_IDS:
            raise InputError(f"Unknown env_id {shown(env_id)}. Use {_ENV_IDS[0]}, or a task: {', '.join(TASK_IDS)}.")
        native = gymnasium.make_vec(name, num_envs, "vector_entry_point", None, None, **options)
        assert isinstance(native, AggravationVectorEnv)
        self.native, self.envs = native, native.envs
        self._lock, self._has_begun = GamesLock(), False
        super().__init__(native.num_envs, native.single_observation_space, native.single_action_space)
        self.metadata = {key: native.metadata[key] for key in ("render_modes", "render_fps")}
        self._episodes = _Episodes(self.num_envs, name, monitor_dir)
        self._actions: Any = None
        self._has_dicts = isinstance(self.observation_space, gymnasium.spaces.Dict)
        seeds = self.seed(seed)
        self.action_space.seed(None if seed is None else seeds[0])

    def seed(self, seed: Seeds = None) -> Sequence[int | None]:
        """Spread `seed` over the games. With SB3's `seed + i` for game `i`, seeds 0 and 1 would share most games."""
        chosen = super().seed()[0] if seed is None else seed  # SB3 draws it from NumPy's global generator
        self._seeds = game_seeds(chosen, self.num_envs).tolist()
        return self._seeds

    @exclusive
    def reset(self) -> Any:
        """Begin new games. Those that `set_options` gave the same dict are reset together."""
        if len(self._options) != self.num_envs:
            raise InputError(f"set_options takes one dict, or a list of {self.num_envs} with one for each game.")
        seeds, groups = list(self._seeds), np.array([id(options) if options else 0 for options in self._options])
        if not self._has_begun and (groups != groups[0]).any():  # some games cannot be reset before all have been
            self.native.reset(seed=seeds)
        for group, first in zip(*np.unique(groups, return_index=True), strict=True):
            options = {**(self._options[first] or {}), "reset_mask": groups == group}
            observations, info = self.native.reset(seed=seeds, options=options)
        self.reset_infos, self._has_begun = self._infos(info["action_mask"], info["seat"], {}), True
        self._reset_seeds()
        self._reset_options()
        self._episodes.begin()
        return observations

    @exclusive
    def step(self, actions: np.ndarray) -> Any:
        return super().step(actions)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    @exclusive
    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[_Info]]:
        step = self.native.play(self._actions)
        self._episodes.add_step(step.rewards)
        infos = self._infos(step.action_masks, step.seats, {_CUT_SHORT: False})
        for index, row in enumerate(step.replaced.tolist()):
            del infos[row][_CUT_SHORT]
            self.reset_infos[row], mask = infos[row], step.last_action_masks[index]
            infos[row] = {
                "action_mask": mask,
                "seat": step.last_seats.item(index),
                "illegal_action": False,
                "winners": step.winners[row].copy(),
                "is_success": step.is_success.item(row),
                "episode": self._episodes.finish(row),
                "terminal_observation": self._shown(step.last_observations[index], mask),
                _CUT_SHORT: not step.terminated.item(row),
            }
        for row in step.illegal_action.nonzero()[0].tolist():
            infos[row]["illegal_action"] = True
        done = step.terminated | step.truncated
        return self._shown(step.observations, step.action_masks), step.rewards.astype(np.float32), done, infos

    def _shown(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        return {"observation": observations, "action_mask": masks.copy()} if self._has_dicts else observations

    def _infos(self, masks: np.ndarray, seats: np.ndarray, more: _Info) -> list[_Info]:
        """An info for each game under way. They are much of a step's cost, so what they share is made once."""
        nobody = np.zeros(self.native.rules.players, bool)
        usual = {"illegal_action": False, "winners": nobody, "is_success": False, **more}
        of_seat = [{"action_mask": None, "seat": seat, **usual} for seat in range(len(nobody))]
        infos = [of_seat[seat].copy() for seat in seats.tolist()]
        for info, mask in zip(infos, masks, strict=True):
            info["action_mask"] = mask
        return infos

    def action_masks(self) -> np.ndarray:
        return self.native.action_masks()

    def set_opponents(self, opponents: Any, indices: VecEnvIndices = None) -> None:
        self.native.set_opponents(opponents, self._rows(indices))

    def _rows(self, indices: VecEnvIndices) -> list[int]:
        every = range(self.num_envs)
        return list(every) if indices is None else [every[index] for index in self._get_indices(indices)]

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> Any:
        if method_name == "action_masks" and indices is None:  # at every step of training, so in one array
            return self.native.action_masks(*args, **kwargs)
        if method_name == "set_opponents":  # so that they are loaded once
            self.set_opponents(*args, **kwargs | {"indices": indices})
            return [None] * len(self._rows(indices))
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [self._attribute(attr_name, row) for row in self._rows(indices)]

    def _attribute(self, name: str, row: int) -> Any:
        if name in _MONITOR_ATTRIBUTES:
            return self._episodes.attribute(name, row)
        if hasattr(type(self.envs[row]), name) or name in vars(self.envs[row]):
            return getattr(self.envs[row], name)
        if callable(shared := getattr(self.native, name)):  # it would act on all games, once for each
            raise AttributeError(f"The games of this VecEnv have no {name} of their own. Call it on the VecEnv.")
        return shared

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if attr_name == "opponents":
            self.set_opponents(value, indices)
        elif attr_name in _MONITOR_ATTRIBUTES:
            raise InputError(f"{attr_name} is a record of the episodes, and cannot be set.")
        else:
            for row in self._rows(indices):
                setattr(self.envs[row], attr_name, value)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        has_limit = self.get_attr("spec", 0)[0].max_episode_steps is not None
        wrappers = [Monitor, gymnasium.wrappers.OrderEnforcing, *[gymnasium.wrappers.TimeLimit] * has_limit]
        return [any(issubclass(wrapper, wrapper_class) for wrapper in wrappers)] * len(self._rows(indices))

    def get_images(self) -> Sequence[np.ndarray | None]:
        if self.render_mode != "rgb_array":
            warnings.warn(f'Images need render_mode="rgb_array", not {self.render_mode!r}.', stacklevel=2)
            return [None] * self.num_envs
        return list(self.native.render())

    def close(self) -> None:
        self._episodes.close()
        self.native.close()


class _Episodes(OwnsArrays):
    """What a `Monitor` around each game would keep, and one log for them all."""

    def __init__(self, size: int, env_id: str, folder: str | os.PathLike | None) -> None:
        self._t_start, self._total_steps = time.time(), 0
        self._returns, self._lengths = np.zeros(size), np.zeros(size, np.int64)
        # A long run has millions of episodes, so they are kept as numbers and not as objects.
        self._rows = array.array("i")
        self._finished: dict[str, array.array] = {"r": array.array("d"), "l": array.array("i"), "t": array.array("d")}
        self._log = None if folder is None else _new_log(folder, {"t_start": self._t_start, "env_id": env_id})

    def begin(self) -> None:
        self._returns[:] = self._lengths[:] = 0

    def add_step(self, rewards: np.ndarray) -> None:
        self._returns += rewards
        self._lengths += 1
        self._total_steps += 1

    def finish(self, row: int) -> dict[str, float]:
        """Record the episode that a game has ended, and return it as its info holds it under "episode"."""
        total, length, seconds = self._returns.item(row), self._lengths.item(row), time.time() - self._t_start
        self._returns[row] = self._lengths[row] = 0
        self._rows.append(row)
        self._finished["r"].append(total)
        self._finished["l"].append(length)
        self._finished["t"].append(seconds)
        rounded = {"r": round(total, 6), "l": length, "t": round(seconds, 6)}
        if self._log:
            self._log.write_row(rounded)
        return rounded

    def attribute(self, name: str, row: int) -> Any:
        """One of `_MONITOR_ATTRIBUTES`, as the `Monitor` of that game would have it."""
        if name in _GETTERS:
            return lambda: self.attribute(_GETTERS[name], row)
        if name in _LISTS:
            return np.asarray(self._finished[_LISTS[name]])[np.asarray(self._rows) == row].tolist()
        return self._total_steps if name == "total_steps" else self._t_start

    def close(self) -> None:
        if self._log:
            self._log.close()


def _has_episodes(log: Path) -> bool:
    with log.open("rb") as lines:
        return any(itertools.islice(lines, _HEADER_LINES, None))


def _new_log(folder: str | os.PathLike, header: dict[str, Any]) -> ResultsWriter:
    path = user_path(folder)
    try:
        if any(map(_has_episodes, path.glob(f"*{Monitor.EXT}"))):
            raise InputError(
                f"{path} already holds a log of episodes, which would be mixed in. Give another monitor_dir."
            )
        files = (path / f"{number}.{Monitor.EXT}" for number in itertools.count())
        return ResultsWriter(str(next(file for file in files if not file.exists())), header)
    except OSError as error:
        raise InputError(f"No log can be written in {path} ({error.strerror}). Give another monitor_dir.") from None
