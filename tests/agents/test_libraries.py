"""Other people's libraries, for real. RLlib and Tianshou are in tests/rl, which has its own environment."""

import pytest
import torch
from tensordict.nn import TensorDictModule
from torchrl.envs.libs.pettingzoo import PettingZooWrapper

from aggravation_agents import make_torchrl_env
from aggravation_env import aggravation_v0
from support import example_interval, needs_gymnasium


@pytest.mark.parametrize(("example", "steps"), [("sb3_ppo", 20_000), ("plain_ppo", 20_000), ("torchrl_ppo", 2000)])
def test_the_example_learns(example, steps):
    if example == "torchrl_ppo":
        needs_gymnasium("1.1")  # TorchRL refuses 1.0
    assert example_interval(example, steps)[0] > 0.65


@pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL")
def test_torchrl_gives_each_seat_its_return():
    needs_gymnasium("1.1")
    env = make_torchrl_env(players=3, marbles=1, shaping=0.5)
    env.set_seed(0)

    policy = TensorDictModule(
        lambda masks: masks.int().argmax(-1), [("players", "action_mask")], [("players", "action")]
    )
    for _ in range(3):
        steps = env.rollout(2000, policy)
        winner = env._env.unwrapped.game.winners[0]
        returns = steps["next", "players", "reward"].sum(0)[:, 0]
        assert returns.tolist() == pytest.approx([1 if seat == winner else -0.5 for seat in range(3)], abs=1e-5)
        assert torch.equal(steps["players", "mask"].sum(1), torch.ones(len(steps), dtype=int))


@pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL")
def test_torchrl_takes_the_parallel_environment():
    needs_gymnasium("1.1")
    parallel = aggravation_v0.parallel_env(players=3, marbles=1, illegal_action="raise")
    steps = PettingZooWrapper(parallel, categorical_actions=True, seed=0).rollout(2000)
    returns = steps["next", "player", "reward"].sum(0)[:, 0]
    assert returns.tolist() == [1 if seat in parallel.game.winners else -0.5 for seat in range(3)]
