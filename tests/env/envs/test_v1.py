"""What `Aggravation-v1` promises of its infos, its masks and its truncation."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import wrappers

from aggravation_agents import make_sb3_env
from aggravation_env import AggravationEnv, AggravationVectorEnv, InputError, States
from support import V1, first_legal, needs_gymnasium, random_legal

SHORT = {"players": 2, "marbles": 1}
MODES = ["next_step", "same_step"]


def leaves(info):
    for value in info.values():
        yield from leaves(value) if isinstance(value, dict) else [value]


def test_there_is_one_version():
    for make in (gymnasium.make, gymnasium.make_vec):
        with pytest.raises(gymnasium.error.DeprecatedEnv, match="use `Aggravation-v1`"):
            make("aggravation_env:Aggravation-v0")
    with pytest.raises(InputError, match="Use Aggravation-v1"):
        make_sb3_env(2, env_id="Aggravation-v0")
    assert type(gymnasium.make(V1).unwrapped) is AggravationEnv
    assert type(gymnasium.make_vec(V1)) is AggravationVectorEnv


@pytest.mark.parametrize("mode", MODES)
def test_the_last_info_names_the_winners_and_allows_one_action(mode):
    env, endings = AggravationVectorEnv(16, "expert", autoreset_mode=mode, players=4, teams=2, marbles=1), 0
    env.reset(seed=3)
    for _ in range(200):
        _, rewards, terminated, _, info = env.step(first_legal(env.action_masks()))
        last = info.get("final_info", info)
        for row in np.flatnonzero(terminated):
            assert tuple(np.flatnonzero(last["winners"][row])) in [(0, 2), (1, 3)]
            assert last["is_success"][row] == last["winners"][row, last["seat"][row]] == (rewards[row] == 1)
            assert np.flatnonzero(last["action_mask"][row]).tolist() == [0]
            endings += 1
    assert endings > 30


@pytest.mark.filterwarnings("ignore:An illegal action")
@pytest.mark.parametrize("mask_in_observation", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_torch_takes_every_info_and_every_mask(mode, mask_in_observation):
    needs_gymnasium("1.2")
    options = {"max_cycles": 20, "autoreset_mode": mode, "mask_in_observation": mask_in_observation}
    env = wrappers.vector.NumpyToTorch(gymnasium.make_vec(V1, 8, **SHORT, **options))
    info, endings = env.reset(seed=0)[1], set()
    torch.manual_seed(0)
    for step in range(150):
        logits = torch.zeros(8, 5).masked_fill(info["action_mask"] == 0, -torch.inf)
        actions = torch.distributions.Categorical(logits=logits).sample()
        actions[0] = 3 if step % 10 == 0 else actions[0]
        _, _, terminated, truncated, info = env.step(actions)
        last = info.get("final_info", info)
        assert all(torch.is_tensor(leaf) for leaf in leaves(info))
        assert last["action_mask"].any(dim=1).all()
        endings |= set(zip(terminated.tolist(), truncated.tolist(), last["illegal_action"].tolist(), strict=True))
    assert endings >= {(True, False, False), (False, True, False), (True, False, True)}


def test_the_sync_vector_and_the_single_environment_are_numeric_too():
    needs_gymnasium("1.2")
    env = wrappers.vector.NumpyToTorch(gymnasium.make_vec(V1, 2, "sync", **SHORT))
    info = env.reset(seed=0)[1]
    while not info["winners"].any():
        _, _, terminated, _, info = env.step(info["action_mask"].argmax(1))
    assert info["winners"].sum(1).tolist() == terminated.tolist()
    single = wrappers.NumpyToTorch(gymnasium.make(V1, **SHORT))
    info = single.reset(seed=0)[1]
    while not info["winners"].any():
        info = single.step(info["action_mask"].argmax())[4]
    assert info["winners"][info["seat"]] == info["is_success"]


def test_an_episode_that_a_time_limit_ends_is_no_success():
    """Without the entry, SB3 would leave such episodes out of its success rate."""
    single = gymnasium.make(V1, max_episode_steps=1)
    *_, truncated, info = single.step(first_legal(single.reset(seed=0)[1]["action_mask"]))
    assert (truncated, info["is_success"], info["winners"].tolist()) == (True, False, [False] * 4)
    batch = make_sb3_env(3, max_episode_steps=1, seed=0)
    batch.reset()
    *_, done, infos = batch.step(first_legal(batch.action_masks()))
    assert done.all() and [info["is_success"] for info in infos] == [False] * 3


@pytest.mark.parametrize("skip_forced", [False, True])
def test_a_truncated_episode_is_the_beginning_of_the_whole_one(skip_forced):
    """So its last observation and mask are those of a real decision."""
    options = {"opponents": "expert", "skip_forced": skip_forced, "shaping": 0.5, "discount": 0.9}
    cut, whole = gymnasium.make(V1, max_cycles=12, **options), gymnasium.make(V1, **options)
    for seed in range(20):
        info, truncated = cut.reset(seed=seed)[1], False
        whole.reset(seed=seed)
        while not truncated:
            action = first_legal(info["action_mask"])
            (observation, reward, _, truncated, info), expected = cut.step(action), whole.step(action)
            assert (observation.tolist(), reward) == (expected[0].tolist(), expected[1])
        game = cut.unwrapped.game
        assert game.player == info["seat"]
        assert info["action_mask"].tolist() == game.action_mask().tolist() == expected[4]["action_mask"].tolist()
        assert (info["winners"].any(), info["is_success"]) == (False, False)


@pytest.mark.parametrize("mode", MODES)
def test_the_mask_in_the_observation(mode):
    env = gymnasium.make_vec(V1, 6, **SHORT, observation="board", mask_in_observation=True, autoreset_mode=mode)
    plain = gymnasium.make_vec(V1, 6, **SHORT, observation="board", autoreset_mode=mode)
    (seen, info), (expected, expected_info) = env.reset(seed=1), plain.reset(seed=1)
    generator, finals = np.random.default_rng(0), 0
    for _ in range(100):
        assert seen in env.observation_space
        assert np.array_equal(seen["observation"], expected)
        assert np.array_equal(seen["action_mask"], expected_info["action_mask"])
        if finals := finals + ("final_obs" in info):
            last = info.get("final_obs")
            assert last is None or np.array_equal(last["observation"], expected_info["final_obs"])
            assert last is None or np.array_equal(last["action_mask"], info["final_info"]["action_mask"])
        actions = random_legal(seen["action_mask"], generator)
        (seen, *_, info), (expected, *_, expected_info) = env.step(actions), plain.step(actions)
    assert bool(finals) == (mode == "same_step")


def test_saved_games_keep_their_last_masks():
    env, other = (gymnasium.make_vec(V1, 32, **SHORT, max_cycles=15, mask_in_observation=True) for _ in range(2))
    seen = env.reset(seed=0)[0]
    for _ in range(30):
        seen = env.step(first_legal(seen["action_mask"]))[0]
        loaded = other.load_state_dict(env.state_dict())
        assert all(np.array_equal(loaded[key], seen[key]) for key in seen)


def test_torch_can_reset_to_a_position():
    needs_gymnasium("1.2")
    env = wrappers.vector.NumpyToTorch(gymnasium.make_vec(V1, 2, **SHORT))
    position = {"marbles": torch.tensor([[7], [30]]), "player": 1, "roll": 2}
    env.reset(seed=0, options={"position": position})
    assert env.unwrapped.states[0] == States.from_arrays(env.unwrapped.rules, [[[7], [30]]], 1, 2)
