"""RLlib pins an older Gymnasium, so these run in an environment of their own: `make test-rl`."""

import numpy as np
import pytest
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from tianshou.algorithm.random import MARLRandomDiscreteMaskedOffPolicyAlgorithm
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv

from aggravation_agents import configure_rllib, make_tianshou_env, split_tianshou_seats
from aggravation_env import InputError
from support import example_interval


@pytest.mark.parametrize(("example", "steps"), [("rllib_ppo", 6000), ("tianshou_ppo", 4000)])
def test_the_example_learns(example, steps):
    assert example_interval(example, steps)[0] > 0.65


@pytest.mark.parametrize(("marbles", "samples", "seats_that_moved"), [(1, 12, {2, 3}), (4, 1, {3})])
def test_rllib_gives_each_seat_its_return(marbles, samples, seats_that_moved):
    config = configure_rllib(PPOConfig(), players=3, marbles=marbles, shaping=0.5, illegal_action="raise")
    runner = MultiAgentEnvRunner(config.debugging(seed=0))
    # RLlib's steps get slower with each episode in a sample.
    episodes = [episode for _ in range(samples) for episode in runner.sample(num_episodes=10)]
    for episode in episodes:
        for agent, own in episode.agent_episodes.items():
            winners = own.get_infos(-1)["winners"]
            assert len(winners) == 1
            assert own.get_return() == pytest.approx(1 if agent == f"player_{winners[0]}" else -0.5, abs=1e-5)
    assert {len(episode.agent_episodes) for episode in episodes} >= seats_that_moved


def test_rllib_refuses_a_mask_that_its_policy_would_not_find():
    with pytest.raises(InputError, match="Leave mask_in_info out"):
        configure_rllib(PPOConfig(), mask_in_info=True)


@pytest.mark.parametrize("mask_in_info", [False, True])
def test_tianshou_gives_each_seat_its_return(mask_in_info):
    options = {"shaping": 0.5, "observation": "holes", "illegal_action": "raise", "mask_in_info": mask_in_info}
    envs = DummyVectorEnv([lambda: make_tianshou_env(players=3, **options)] * 2)
    envs.seed(0)
    collector = Collector(
        MARLRandomDiscreteMaskedOffPolicyAlgorithm(envs.action_space[0]), envs, VectorReplayBuffer(4000, 2)
    )
    collector.collect(n_step=1600, reset_before_collect=True)
    steps = split_tianshou_seats(collector.buffer).sample(0)[0]
    episodes = np.split(np.arange(len(steps)), np.flatnonzero(steps.done)[:-1] + 1)
    assert len(episodes) == 3 * collector.collect_episode > 3
    for rows in episodes:
        assert len(set(steps.obs.agent_id[rows])) == 1
        assert np.array_equal(steps.obs_next.obs[rows[:-1]], steps.obs.obs[rows[1:]])
    for game in range(0, len(episodes), 3):
        returns = [steps.rew[rows].sum() for rows in episodes[game : game + 3]]
        assert sorted(returns) == pytest.approx([-0.5, -0.5, 1])
        winners_last_view = steps.obs.obs[episodes[game + np.argmax(returns)][-1]]
        assert (winners_last_view[:4] >= 84).sum() >= 3
