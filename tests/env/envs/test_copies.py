"""Copies that travel: through pickles with buffers beside them, as in Ray, and through the JSON of a spec."""

import gc
import pickle
import types

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from aggravation_agents import make_sb3_env
from aggravation_env import (
    Game,
    GameBatch,
    OpponentPool,
    Rules,
    States,
    aggravation_v0,
    load_player,
    make_player,
    solve,
)
from aggravation_env.envs.vector import AutoresetMode
from support import DATA, V1, first_legal, same, sampled_states

TWO, SOLVED = Rules(players=2), Rules(players=2, marbles=1)
RUN = DATA / "formats" / "run-1"


def begun(env):
    env.reset(seed=0)
    return env


def used(player):
    decide(player)
    return player


def step_seat(env):
    return [env.step(first_legal(env.unwrapped.action_masks()))[:2] for _ in range(8)]


def step_batch(batch):
    return [(batch.play(batch.random_actions()).rewards, batch.observe()) for _ in range(8)]


def step_aec(env):
    return [(env.step(first_legal(env.last()[0]["action_mask"])), env.state()) for _ in range(8)]


def step_parallel(env):
    return [env.step(dict.fromkeys(env.agents, first_legal(env.game.action_mask()))) for _ in range(8)]


def step_sb3(env):
    return [env.step(first_legal(env.action_masks()))[:3] for _ in range(8)]


def sb3_env():
    env = make_sb3_env(4, seed=0)
    env.reset()
    return env


def decide(player):
    return player.act(sampled_states(player.rules, 16))


THINGS = {
    "single": (lambda: begun(gymnasium.make(V1, players=2, opponents=RUN, disable_env_checker=True)), step_seat),
    "vector": (lambda: begun(gymnasium.make_vec(V1, 4, opponents="champion", mask_in_observation=True)), step_seat),
    "same step": (lambda: begun(gymnasium.make_vec(V1, 4, autoreset_mode="same_step", max_cycles=2)), step_seat),
    "drawn": (lambda: begun(gymnasium.make_vec(V1, 2, render_mode="rgb_array_list")), step_seat),
    "sb3": (sb3_env, step_sb3),
    "aec": (lambda: begun(aggravation_v0.env(mask_in_info=False)), step_aec),
    "parallel": (lambda: begun(aggravation_v0.parallel_env(mask_in_info=True)), step_parallel),
    "batch": (lambda: GameBatch(TWO, 8, seed=0, shaping=0.5), step_batch),
    "states": (lambda: sampled_states(TWO, 8), lambda states: states.successors()[2].observe()),
    "game": (lambda: Game(TWO, 0), lambda game: States.of(game).observe()),
    "random": (lambda: used(make_player("random", TWO, seed=0)), decide),
    "champion": (lambda: used(make_player("champion", TWO)), decide),
    "race": (lambda: used(make_player("race", TWO)), decide),
    "perfect": (lambda: used(solve(SOLVED)), decide),
    "policy": (lambda: used(load_player(RUN, sample=True)), decide),
    "module": (lambda: used(load_player(DATA / "formats" / "latest-track-2.safetensors")), decide),
}


CODE = type | types.ModuleType | types.FunctionType | types.BuiltinFunctionType  # it leads to the whole process


def arrays_in(root):
    seen, waiting = {id(root)}, [root]
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, np.ndarray):
            yield thing
        elif not isinstance(thing, CODE):
            new = [part for part in gc.get_referents(thing) if id(part) not in seen]
            seen.update(map(id, new))
            waiting += new


@pytest.mark.parametrize("name", THINGS)
@pytest.mark.parametrize("kind", [bytes, bytearray])
def test_what_is_unpickled_from_buffers_works_and_owns_its_memory(name, kind):
    make, use = THINGS[name]
    original, found = make(), []
    pickled = pickle.dumps(original, 5, buffer_callback=found.append)
    buffers = [kind(buffer.raw()) for buffer in found]
    first, second = (pickle.loads(pickled, buffers=buffers) for _ in range(2))
    borrowed = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
    assert not [array for array in arrays_in(first) for buffer in borrowed if np.may_share_memory(array, buffer)]
    expected = use(original)
    assert same(use(first), expected)
    assert same(use(second), expected)


OPTIONS = [
    {"rules": Rules(players=3, arms=4, safe_stars=True), "marbles": np.int64(2), "shaping": np.float32(0.5)},
    {"players": 3, "opponents": (OpponentPool(["expert", "random"], [3, 1]), "racer"), "max_episode_steps": 5},
    {"players": 2, "opponents": OpponentPool([RUN, "hunter"]), "mask_in_observation": np.True_},
]


@pytest.mark.parametrize(
    ("make", "options"),
    [
        *((gymnasium.make, options) for options in OPTIONS),
        *((gymnasium.make_vec, {"num_envs": 3, "autoreset_mode": AutoresetMode.SAME_STEP, **one}) for one in OPTIONS),
        (gymnasium.make_vec, {"num_envs": 2, "vectorization_mode": "sync", "rules": TWO}),
    ],
)
def test_a_spec_survives_its_json_form(make, options):
    env = make(V1, **options)
    again = make(EnvSpec.from_json(env.spec.to_json()))
    assert type(again.unwrapped) is type(env.unwrapped)
    seen = env.reset(seed=1)
    assert same(again.reset(seed=1), seen)
    for _ in range(5):
        actions = first_legal(seen[-1]["action_mask"])
        seen = env.step(actions)
        assert same(again.step(actions)[:4], seen[:4])
