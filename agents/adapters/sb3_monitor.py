"""What Stable-Baselines3's `Monitor` keeps and logs, for all the games of a vector environment."""

from __future__ import annotations

import array
import itertools
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor, ResultsWriter

from aggravation_env import InputError
from aggravation_env.common.files import user_path
from aggravation_env.common.pickling import OwnsArrays

_HEADER_LINES = 2
_LISTS = {"episode_returns": "r", "episode_lengths": "l", "episode_times": "t"}
_GETTERS = {
    "get_episode_rewards": "episode_returns",
    "get_episode_lengths": "episode_lengths",
    "get_episode_times": "episode_times",
    "get_total_steps": "total_steps",
}
MONITOR_ATTRIBUTES = frozenset((*_LISTS, *_GETTERS, "total_steps", "t_start"))


class Episodes(OwnsArrays):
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
        """The entry "episode" of that game's info."""
        episode = {"r": float(self._returns[row]), "l": int(self._lengths[row]), "t": time.time() - self._t_start}
        self._returns[row] = self._lengths[row] = 0
        self._rows.append(row)
        for key, value in episode.items():
            self._finished[key].append(value)
        rounded = {key: round(value, 6) for key, value in episode.items()}
        if self._log:
            self._log.write_row(rounded)
        return rounded

    def attribute(self, name: str, row: int) -> Any:
        """One of `MONITOR_ATTRIBUTES`, as the `Monitor` of that game would have it."""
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
