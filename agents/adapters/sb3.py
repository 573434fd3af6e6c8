"""The native vector environment as a Stable-Baselines3 VecEnv."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from aggravation_env import AggravationVectorEnv, InputError
from aggravation_env.common.checks import shown


class AggravationVecEnv(VecEnv):
    """Finished games are replaced in the same step, and report `episode` as SB3's Monitor would."""

    def __init__(self, num_envs: int, seed: int | None, **options: Any) -> None:
        if "autoreset_mode" in options:
            raise InputError("An SB3 VecEnv always resets in the same step. Leave autoreset_mode out.")
        self.native = AggravationVectorEnv(num_envs, autoreset_mode="same_step", **options)
        super().__init__(self.native.num_envs, self.native.single_observation_space, self.native.single_action_space)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self._actions: Any = None
        if seed is not None:
            self.seed(seed)

    def reset(self) -> np.ndarray:
        if any(options != self._options[0] for options in self._options):
            raise InputError("All games of this VecEnv take the same reset options.")
        observations, _ = self.native.reset(seed=list(self._seeds), options=self._options[0])
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, info = self.native.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        done = terminated | truncated
        infos: list[dict[str, Any]] = list(map(dict, [()] * self.num_envs))  # made in C, one for each game
        for row in np.flatnonzero(info["illegal_action"]).tolist():
            infos[row] = {"illegal_action": True}
        for row in np.flatnonzero(done).tolist():
            final = info["final_info"]
            infos[row] = {
                "terminal_observation": info["final_obs"][row],
                "TimeLimit.truncated": bool(truncated[row]),
                "episode": {"r": float(self._returns[row]), "l": int(self._lengths[row])},
                "winners": final["winners"][row],
                "is_success": bool(final["is_success"][row]),
                "illegal_action": bool(final["illegal_action"][row]),
            }
        self._returns[done] = self._lengths[done] = 0
        return observations, rewards.astype(np.float32), done, infos

    def action_masks(self) -> np.ndarray:
        return self.native.action_masks()

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> Any:
        if method_name not in ("action_masks", "render"):
            raise AttributeError(f"The games of this VecEnv have action_masks and render, not {shown(method_name)}.")
        results = getattr(self.native, method_name)(*args, **kwargs)
        return results if indices is None else [results[index] for index in self._get_indices(indices)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.native, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if len(list(self._get_indices(indices))) != self.num_envs:
            raise InputError("The games of this VecEnv share their attributes: set them for all at once.")
        setattr(self.native, attr_name, value)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.native.render()

    def close(self) -> None:
        self.native.close()
