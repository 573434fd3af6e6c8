import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor, VecNormalize

from aggravation_agents import evaluate, make_sb3_env
from aggravation_env import Rules
from support import first_legal

ID = "aggravation_env:Aggravation-v0"
TWO = Rules(players=2)


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def test_sb3s_check():
    check_env(gymnasium.make(ID).unwrapped)


@pytest.mark.parametrize("workers", [False, True])
def test_stock_maskable_ppo_learns_with_no_wrapper(tmp_path, workers):
    options = {"players": 2, "skip_forced": True}
    env = (
        make_vec_env(ID, 2, 0, env_kwargs=options, vec_env_cls=SubprocVecEnv)
        if workers
        else gymnasium.make(ID, **options)
    )
    MaskablePPO("MlpPolicy", env, n_steps=1024, batch_size=256, gae_lambda=0.8, seed=0).learn(16_000).save(
        tmp_path / "model.zip"
    )
    env.close()
    assert evaluate(tmp_path / "model.zip", "random", TWO, 1000, luck=None).interval[0] > 0.6


def test_the_adapter_plays_the_same_games_as_sb3s_own():
    options = {"marbles": 1, "max_cycles": 14, "observation": "holes"}
    ours, theirs = make_sb3_env(5, seed=3, **options), make_vec_env(ID, 5, 3, env_kwargs=options)
    assert np.array_equal(ours.reset(), theirs.reset())
    endings = set()
    for _ in range(80):
        masks = ours.env_method("action_masks")
        assert np.array_equal(masks, theirs.env_method("action_masks"))
        (*step, infos), (*expected, expected_infos) = (
            ours.step(first_legal(masks)),
            theirs.step(first_legal(masks)),
        )
        assert all(np.array_equal(a, b) for a, b in zip(step, expected, strict=True))
        for row in np.flatnonzero(step[2]):
            for key in ("terminal_observation", "TimeLimit.truncated", "winners", "is_success"):
                assert np.array_equal(infos[row][key], expected_infos[row][key])
            assert infos[row]["episode"]["l"] == expected_infos[row]["episode"]["l"]
            endings.add(infos[row]["TimeLimit.truncated"])
    assert endings == {True, False}


def test_the_adapter_under_sb3s_wrappers():
    env = VecNormalize(VecMonitor(make_sb3_env(8, marbles=1, seed=0)))
    model = MaskablePPO("MlpPolicy", env, n_steps=32, n_epochs=1).learn(256)
    returns, _ = evaluate_policy(model, env, 40, return_episode_rewards=True)
    assert set(np.round(np.array(returns, float), 3)) == {1, -0.333}
