import sys

import numpy as np
import pytest
from pettingzoo.utils.conversions import turn_based_aec_to_parallel

from aggravation_env import aggravation_v0
from support import first_legal

if sys.version_info >= (3, 13):
    pytest.skip("SuperSuit needs tinyscaler, which has no wheel for this Python", allow_module_level=True)

import supersuit

WRAPPERS = {
    "clip_reward": lambda env: supersuit.clip_reward_v0(env, -0.75, 0.75),
    "reward_lambda": lambda env: supersuit.reward_lambda_v0(env, lambda reward: 2 * reward),
    "pad_action_space": supersuit.pad_action_space_v0,
    "flatten": supersuit.flatten_v0,
    "dtype": lambda env: supersuit.dtype_v0(env, np.float64),
    "normalize_obs": supersuit.normalize_obs_v0,
    "frame_stack": lambda env: supersuit.frame_stack_v2(env, 2),
    "agent_indicator": supersuit.agent_indicator_v0,
    "pad_observations": supersuit.pad_observations_v0,
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_supersuit(name):
    env = WRAPPERS[name](aggravation_v0.env(players=2, marbles=1, mask_in_info=True))
    env.reset(seed=0)
    returns = {}
    for agent in env.agent_iter():
        observation, returns[agent], terminated, _, info = env.last()
        assert observation in env.observation_space(agent)
        env.step(None if terminated else first_legal(info["action_mask"]))
    size = {"clip_reward": 0.75, "reward_lambda": 2}.get(name, 1)
    assert [returns[f"player_{seat}"] for seat in range(2)] == [
        size if seat in env.unwrapped.game.winners else -size for seat in range(2)
    ]


@pytest.mark.parametrize(
    "make", [aggravation_v0.parallel_env, lambda **options: turn_based_aec_to_parallel(aggravation_v0.env(**options))]
)
def test_supersuits_vector_environment(make):
    parallel = make(players=2, marbles=1, mask_in_info=True)
    env = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(parallel), 2, base_class="gymnasium")
    (_, infos), results = env.reset(seed=0), []
    for _ in range(100):
        _, rewards, _, _, infos = env.step(first_legal([info["action_mask"] for info in infos]))
        assert not any(info.get("illegal_action") for info in infos)
        results += list(rewards[rewards != 0])
    assert set(results) == {1, -1}


def test_supersuits_copies_of_a_used_environment_play_their_own_games():
    parallel = aggravation_v0.parallel_env(players=2, mask_in_info=True, observation="holes")
    parallel.reset(seed=0)
    env = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(parallel), 8, base_class="gymnasium")
    (_, infos), seen = env.reset(), []
    for _ in range(30):
        observations, *_, infos = env.step(first_legal([info["action_mask"] for info in infos]))
        seen.append(observations.reshape(8, -1))
    assert len(np.unique(np.hstack(seen), axis=0)) == 8
