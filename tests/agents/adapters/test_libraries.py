"""Other people's libraries, for real. RLlib and Tianshou are in tests/rl, which has its own environment."""

import gymnasium
import pytest
import torch
from skrl.envs.wrappers.torch import wrap_env
from tensordict.nn import TensorDictModule
from torchrl.envs import GymEnv, GymWrapper, check_env_specs
from torchrl.envs.libs.pettingzoo import PettingZooWrapper

from aggravation_agents import make_torchrl_env
from aggravation_env import InputError, aggravation_v0
from support import V1, example_interval, needs_gymnasium


@pytest.mark.parametrize(
    ("example", "steps"), [("sb3_ppo", 20_000), ("plain_ppo", 20_000), ("torchrl_ppo", 2000), ("jax_ppo", 200_000)]
)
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


@pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL")
@pytest.mark.parametrize("options", [{"max_cycles": 2}, {"max_cycles": 1, "players": 2, "mask_in_info": True}], ids=str)
def test_torchrls_check_of_a_game_that_ends_at_once(options):
    needs_gymnasium("1.1")
    env = make_torchrl_env(**options, illegal_action="raise")
    check_env_specs(env, seed=0)
    assert env.rollout(20, break_when_any_done=False)["next", "truncated"].sum() > 2


def test_torchrl_makes_the_gymnasium_environment_by_its_id():
    needs_gymnasium("1.1")
    for name in (V1, "aggravation_env:AggravationDuel-v1"):
        check_env_specs(GymEnv(name, illegal_action="random"), seed=0)
    with pytest.raises(InputError, match="Did you mean 'players'"):
        GymEnv(V1, playrs=2)


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_torchrl_steps_the_native_vector_as_it_does_gymnasiums_own(mode):
    needs_gymnasium("1.1")
    options, rollouts = {"players": 2, "marbles": 1, "illegal_action": "random", "observation": "holes"}, []
    vectors = gymnasium.make_vec(V1, 3, autoreset_mode=mode, **options)
    for vector in vectors, gymnasium.make_vec(V1, 3, "sync", {"autoreset_mode": mode}, **options):
        env = GymWrapper(vector, categorical_action_encoding=True)
        first = env.reset(seed=[4, 5, 6])
        play = TensorDictModule(lambda seen: torch.zeros(len(seen), dtype=torch.int64), ["observation"], ["action"])
        rollouts.append(env.rollout(60, play, tensordict=first, auto_reset=False, break_when_any_done=False))
    for key in ("observation", ("next", "observation"), ("next", "reward"), ("next", "done")):
        assert torch.equal(rollouts[0][key], rollouts[1][key]), key
    assert rollouts[0]["next", "done"].sum() > 5
    with pytest.raises(RuntimeError, match="must be one of SAME_STEP or DISABLED"):
        GymWrapper(gymnasium.make_vec(V1, 3))


@pytest.mark.parametrize("name", [V1, "aggravation_env:AggravationDuel-v1"])
def test_skrl_knows_the_environments(name):
    for env, size in (gymnasium.make_vec(name, 3), 3), (gymnasium.make(name).unwrapped, 1):
        wrapped = wrap_env(env, verbose=False)
        masks = wrapped.reset()[1]["action_mask"]
        observations, rewards, *_ = wrapped.step(torch.tensor(masks.argmax(-1)).reshape(size, 1))
        assert (len(observations), rewards.tolist()) == (size, [[0]] * size)
