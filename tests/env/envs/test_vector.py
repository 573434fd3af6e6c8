"""The native vector environment takes and does what Gymnasium's `SyncVectorEnv` does."""

import pickle
import tracemalloc

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector.utils import batch_space

from aggravation_env import PASS, InputError, OpponentPool, Rules, load_player
from support import V1, FirstMove, first_legal, needs_gymnasium, random_legal, same

SHORT = {"players": 2, "marbles": 1}


def both(name, size, mode="NextStep", **options):
    if mode != "NextStep":
        needs_gymnasium("1.1")
    vector_options = {} if mode == "NextStep" else {"autoreset_mode": mode}
    native = gymnasium.make_vec(name, size, threads=2, **vector_options, **options)
    return native, gymnasium.make_vec(name, size, "sync", vector_options, **options)


def row_of(column, row):
    return {key: part[row] for key, part in column.items()} if isinstance(column, dict) else column[row]


def assert_same_info(native, reference):
    assert native.keys() == reference.keys()
    for key in (key for key in native if not key.startswith("_")):
        present = reference[f"_{key}"]
        assert np.array_equal(native[f"_{key}"], present)
        if key == "final_info":
            assert_same_info(native[key], reference[key])
        else:
            assert all(same(row_of(native[key], row), reference[key][row]) for row in np.flatnonzero(present)), key


@pytest.mark.filterwarnings("ignore:An illegal action")
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(
    "options",
    [
        {"marbles": 1, "opponents": "expert"},
        {"marbles": 1, "teams": 2, "shaping": 0.5, "skip_forced": True, "illegal_action": "random"},
        {"players": 3, "max_cycles": 9, "opponents": [FirstMove(), OpponentPool(["random", "racer"], [1, 2])]},
        {**SHORT, "max_episode_steps": 9, "max_cycles": 14, "mask_in_observation": True, "disable_env_checker": True},
    ],
    ids=["plain", "teams", "python players", "time limit"],
)
def test_it_plays_as_gymnasiums_own(mode, options):
    native, reference = both(V1, 7, mode, **options)
    assert type(native).__name__.startswith("AggravationVectorEnv")
    generator, endings = np.random.default_rng(0), 0
    assert same(native.reset(seed=5)[0], reference.reset(seed=native.np_random_seed)[0])
    for _ in range(80):
        actions = np.where(generator.random(7) < 0.02, 2, random_legal(native.action_masks(), generator))
        (*step, info), (*expected, expected_info) = native.step(actions), reference.step(actions)
        assert same(step, expected)
        assert_same_info(info, expected_info)
        assert np.array_equal(native.action_masks(), info["action_mask"])
        done = step[2] | step[3]
        endings += done.sum()
        if mode == "Disabled" and done.any():
            with pytest.raises(RuntimeError, match="reset_mask"):
                native.step(actions)
            begun, expected = (env.reset(options={"reset_mask": done}) for env in (native, reference))
            assert same(begun[0], expected[0])
            assert_same_info(begun[1], expected[1])
    assert endings > 10


def test_the_limit_on_steps_survives_saving():
    env, other = (gymnasium.make_vec(V1, 3, max_episode_steps=4) for _ in range(2))
    env.reset(seed=0)
    for _ in range(3):
        env.step(first_legal(env.action_masks()))
    other.load_state_dict(env.state_dict())
    assert other.step(first_legal(other.action_masks()))[3].all()


def test_its_spaces_and_attributes_are_those_of_gymnasiums_own():
    native, reference = both(V1, 3, **SHORT, mask_in_observation=True, max_episode_steps=50)
    native.reset(seed=np.arange(3))
    reference.reset(seed=0)
    for name in (
        "observation_space",
        "action_space",
        "single_observation_space",
        "single_action_space",
        "np_random_seed",
    ):
        assert getattr(native, name) == getattr(reference, name)
    for name in (
        "observation_space",
        "action_space",
        "rules",
        "render_mode",
        "opponents",
        "action_masks",
        "np_random_seed",
    ):
        assert same(native.get_attr(name), reference.get_attr(name)), name
    assert [game.key() for game in native.call("game")] == [game.key() for game in reference.call("game")]
    assert native.get_attr("spec")[0].make().spec.max_episode_steps == reference.get_attr("spec")[0].max_episode_steps
    for env in (native, reference):
        env.set_attr("label", ["a", "b", "c"])
        assert env.get_attr("label") == ("a", "b", "c")
        env.set_attr("label", lambda number=1: 2 * number)
        assert (env.call("label", 4), env.envs[1].unwrapped.rules) == ((8, 8, 8), Rules(**SHORT))
        with pytest.raises(AttributeError):
            env.get_attr("missing")
        with pytest.raises(ValueError):
            env.set_attr("label", [1, 2])


@pytest.mark.parametrize("name", ["shaping", "seat", "rules", "max_episode_steps", "action_space"])
def test_an_option_cannot_seem_to_be_set(name):
    with pytest.raises(InputError, match=f"{name} is fixed"):
        gymnasium.make_vec(V1, 2).set_attr(name, 1)


def test_the_options_of_gymnasiums_own_are_checked():
    gymnasium.make_vec(V1, 2, copy=False, observation_mode="different", max_episode_steps=-1).reset()
    for bad in ({"copy": "no"}, {"observation_mode": "other"}, {"max_episode_steps": 0}, {"render_mode": "x_list"}):
        with pytest.raises(InputError, match=next(iter(bad))):
            gymnasium.make_vec(V1, 2, **bad)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("render_mode", ["ansi", "ansi_list", "rgb_array"])
def test_it_draws_what_gymnasiums_own_does(mode, render_mode):
    envs = both(V1, 2, mode, **SHORT, render_mode=render_mode, max_episode_steps=7)
    for env in envs:
        env.reset(seed=[0, 1])
    for step in range(16):
        if step % 3 == 0:
            assert same(*(env.render() for env in envs))
        actions = first_legal(envs[0].action_masks())
        for env in envs:
            env.step(actions)


def test_it_opens_and_closes_a_window():
    import pygame

    env = gymnasium.make_vec(V1, 1, render_mode="human")
    env.reset(seed=0)
    assert pygame.display.get_surface().get_size() == (512, 560)
    env.close()
    assert not pygame.display.get_init()


def test_the_batched_space_takes_no_memory_and_is_a_whole_box():
    tracemalloc.start()
    env = gymnasium.make_vec(V1, 20_000)
    copied = pickle.loads(pickle.dumps(env.observation_space))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 583  # a quarter of one array of observations
    assert copied.shape == copied.low.shape == (20_000, 583)
    small = gymnasium.make_vec(V1, 3)
    assert small.observation_space == batch_space(small.single_observation_space, 3)
    assert repr(small.observation_space).endswith("(3, 583), float32)")
    assert small.observation_space.sample() in small.observation_space
    assert 2 * np.ones((3, 583), np.float32) not in small.observation_space


WRAPPERS = {
    "NormalizeObservation": {},
    "NormalizeReward": {},
    "FlattenObservation": {},
    "DtypeObservation": {"dtype": np.float64},
    "RescaleObservation": {"min_obs": -1.0, "max_obs": 1.0},
    "ClipReward": {"min_reward": -0.5, "max_reward": 0.5},
    "RecordEpisodeStatistics": {},
    "DictInfoToList": {},
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_gymnasiums_vector_wrappers_give_the_same_on_both(name):
    inner = both(V1, 4, **SHORT, observation="board")
    native, reference = (getattr(wrappers.vector, name)(env, **WRAPPERS[name]) for env in inner)
    assert same(native.reset(seed=2)[0], reference.reset(seed=inner[0].np_random_seed)[0])
    for _ in range(40):
        actions = first_legal(inner[0].action_masks())
        step, expected = native.step(actions), reference.step(actions)
        assert same(step[:4], expected[:4])
        assert name != "DictInfoToList" or same(step[4], expected[4])


@pytest.mark.parametrize("options", [{}, {"max_cycles": 6}, {"illegal_action": "raise", "render_mode": "ansi_list"}])
def test_a_players_actions_can_be_stepped_as_they_are(options):
    given, mended = (gymnasium.make_vec(V1, 16, **SHORT, **options).unwrapped for _ in range(2))
    expert, passes = load_player("expert", given.rules), 0
    given.reset(seed=0), mended.reset(seed=0)
    for _ in range(60):
        actions = expert.act(given.states)
        passes += np.count_nonzero(actions == PASS)
        assert all(map(np.array_equal, given.step(actions)[:4], mended.step(np.maximum(actions, 0))[:4]))
    assert passes > 10


def test_only_a_finished_game_may_pass():
    env = gymnasium.make_vec(V1, 2, **SHORT).unwrapped
    env.reset(seed=0)
    while (ended := env.step(first_legal(env.action_masks()))[2]).sum() != 1:
        pass
    before, under_way = env.state_dict(), int(ended.argmin())
    for action in (PASS, 5):
        with pytest.raises(InputError, match=f"game {under_way} has {action}"):
            env.step(np.where(ended, PASS, action))
    assert all(np.array_equal(before[key], array) for key, array in env.state_dict().items())


@pytest.mark.filterwarnings("ignore:An illegal action")
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_play_gives_what_step_gives_as_plain_arrays(mode):
    one, other = (gymnasium.make_vec(V1, 16, autoreset_mode=mode, marbles=1, teams=2, max_cycles=12) for _ in range(2))
    one.reset(seed=0), other.reset(seed=0)
    replaced = won = 0
    for count in range(60):
        actions = np.where(np.arange(16) == count, 3, first_legal(one.action_masks()))
        step, (*expected, info) = one.play(actions), other.step(actions)
        assert same([step.observations, step.rewards, step.terminated, step.truncated], expected)
        assert same([step.action_masks, step.seats], [info["action_mask"], info["seat"]])
        last, rows = info.get("final_info", info), np.flatnonzero(info.get("_final_obs", []))
        assert all(same(getattr(step, key), last[key]) for key in ("illegal_action", "winners", "is_success"))
        wanted = rows, info.get("final_obs", step.observations)[rows], last["action_mask"][rows], last["seat"][rows]
        assert same(step[-4:], wanted)
        replaced, won = replaced + len(rows), won + step.is_success.sum()
    assert won and bool(replaced) == (mode == "same_step")
