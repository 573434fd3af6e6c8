"""Tianshou's view of the AEC environment."""

from __future__ import annotations

from typing import Any

import numpy as np
from tianshou.data import ReplayBuffer
from tianshou.env import PettingZooEnv

from aggravation_env import InputError


def _with_mask(observation: dict[str, Any], info: dict[str, Any]) -> dict[str, Any]:
    """Put the mask where Tianshou wants it. With `mask_in_info` it finds none, and would allow every action."""
    return observation | {"mask": (info["action_mask"] == 1).tolist()} if "action_mask" in info else observation


class TianshouEnv(PettingZooEnv):
    """Tianshou's wrapper without infos, since its buffers cannot hold "winners", whose length varies."""

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        return _with_mask(*super().reset(*args, **kwargs)), {}

    def step(self, action: Any) -> Any:
        observation, rewards, terminated, truncated, info = super().step(action)
        rewards = np.array(rewards, float)  # the base class hands out the one list that it keeps writing to
        return _with_mask(observation, info), rewards, terminated, truncated, {}


def split_seats(buffer: Any) -> Any:
    steps, indices = buffer.sample(0)
    seats = np.array([int(agent.removeprefix("player_")) for agent in steps.obs.agent_id])
    # A game ends where it is done, or, unfinished, where its collector stopped.
    ends = np.flatnonzero(steps.done | np.isin(indices, buffer.unfinished_index())) + 1
    own, following, rewards, lasts = [], [], [], []
    for start, end in zip([0, *ends[:-1]], ends, strict=True):
        for seat in np.unique(seats[start:end]) if steps.done[end - 1] else ():
            moves = start + np.flatnonzero(seats[start:end] == seat)
            own.append(moves)
            following.append([*moves[1:], moves[-1]])
            rewards.append(np.add.reduceat(steps.rew[start:end, seat], [0, *(moves[1:] - start)]))
            lasts.append(np.where(moves == moves[-1], end - 1, moves))
    if not own:
        raise InputError("The buffer holds no finished game. Collect with n_episode.")
    moves, last = np.concatenate(own), np.concatenate(lasts)
    return ReplayBuffer.from_data(
        obs=steps.obs[moves],
        act=steps.act[moves],
        rew=np.concatenate(rewards),
        terminated=steps.terminated[last],
        truncated=steps.truncated[last],
        done=steps.done[last],
        obs_next=steps.obs[np.concatenate(following)],
    )
