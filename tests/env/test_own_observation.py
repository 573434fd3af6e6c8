"""An `Observation` fits wherever a name does."""

import dataclasses

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test

from aggravation_env import (
    GameBatch,
    InputError,
    Network,
    Observation,
    PolicyPlayer,
    Rules,
    States,
    aggravation_v0,
    load_player,
    observation_layout,
    observation_size,
    observe,
)
from support import GRID, V1, best_legal, first_legal, same, sampled_states, write_grid

TWO, THREE = Rules(players=2), Rules(players=3, marbles=1)
COPY = Observation("copy", observation_size(THREE, "board"), lambda states, player: states.observe("board", player))


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_a_vector_shows_it_as_it_does_a_built_in_one(mode):
    options = {"rules": THREE, "autoreset_mode": mode, "threads": 2, "mask_in_observation": True}
    ours, theirs = (gymnasium.make_vec(V1, 8, observation=shown, **options) for shown in ("board", COPY))
    assert same(ours.reset(seed=0), theirs.reset(seed=0))
    ended = 0
    for _ in range(60):
        step = ours.step(actions := first_legal(ours.action_masks()))
        assert same(step, theirs.step(actions))
        ended += step[2].sum()
    assert ended > 8


def test_every_agent_and_every_position_is_shown_its_own_view():
    ours, theirs = (aggravation_v0.parallel_env(rules=THREE, observation=shown) for shown in ("board", COPY))
    seen = ours.reset(0)[0]
    assert same(seen, theirs.reset(0)[0])
    while ours.agents:
        actions = {agent: first_legal(seen[agent]["action_mask"]) for agent in seen}
        seen = ours.step(actions)[0]
        assert same(seen, theirs.step(actions)[0])
    batch = GameBatch(THREE, 32, 0)
    assert same(batch.observe(COPY), batch.observe("board"))
    assert same(observe(batch.game(3), COPY), observe(batch.game(3), "board"))
    out, players = np.empty((32, *COPY.shape), np.float32), np.arange(32) % 3
    assert batch.states.observe(COPY, players, out) is out and same(out, batch.states.observe("board", players))


@pytest.mark.filterwarnings("ignore")
def test_an_observation_with_two_axes_passes_the_libraries_checks():
    env = gymnasium.make(V1, players=2, observation="support:GRID", illegal_action="random")
    assert env.observation_space == gymnasium.spaces.Box(0, 1, (2, 5))
    check_env(env.unwrapped, skip_render_check=True)
    api_test(aggravation_v0.env(players=2, observation=GRID))
    parallel_api_test(aggravation_v0.parallel_env(players=2, observation=GRID))
    envs = gymnasium.make_vec(V1, 3, players=2, observation=GRID)
    assert envs.reset(seed=0)[0] in envs.observation_space
    assert (observation_size(TWO, GRID), observation_layout(TWO, GRID)["Grid"].shape) == (10, (2, 5))


def test_functions_and_networks_play_from_it():
    states, weight = sampled_states(TWO, 200), np.random.default_rng(0).normal(size=(TWO.num_actions, 10))
    network = Network([(weight, np.zeros(TWO.num_actions))])
    expected = best_legal(write_grid(states, states.player).reshape(-1, 10) @ weight.T, states)
    for player in (
        load_player(lambda seen: np.einsum("nij,aij->na", seen, weight.reshape(-1, 2, 5)), TWO, observation=GRID),
        load_player(network, TWO, observation="support:GRID"),
        PolicyPlayer(network, TWO, observation=GRID),
    ):
        assert same(player.act(states), expected)
        assert player.settings["observation"] == "Grid" and not player.thread_safe
    with pytest.raises(InputError, match="Several observations are given"):
        load_player(lambda seen: seen, TWO, observation=[GRID, "board"])


def test_the_function_may_keep_its_array_and_never_sees_the_dice():
    kept = np.zeros((4, 1), np.float32)

    def write(states, player):
        assert isinstance(states, States) and not states._games["key"].any()
        kept[:] += 1
        return kept

    batch = GameBatch(TWO, 4, 0)
    assert [seen[0, 0] for seen in [batch.observe(Observation("count", 1, write)) for _ in range(2)]] == [1, 2]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda seen: seen.reshape(len(seen), -1), r"shape \(4, 2, 5\) .* returned float64 \(4, 10\)"),
        (lambda seen: seen.astype(str), "must return numbers"),
        (lambda seen: np.where(np.arange(4)[:, None, None] == 2, np.nan, seen), "NaN or infinity for States"),
        (lambda seen: seen[99], "raised IndexError"),
    ],
)
def test_a_faulty_function_is_named(spoil, words):
    faulty = dataclasses.replace(GRID, write=lambda *given: spoil(write_grid(*given)))
    with pytest.raises(InputError, match=f'The observation "Grid" .*{words}'):
        gymnasium.make_vec(V1, 4, players=2, observation=faulty).reset(seed=0)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"name": "Board"}, "built-in"),
        ({"name": "os:system"}, "needs a name"),
        ({"shape": ()}, "shape"),
        ({"shape": (2, 0)}, "shape"),
        ({"write": "write"}, "must be a function"),
        ({"low": 1}, "low and high"),
    ],
)
def test_a_wrong_observation_is_refused(changes, words):
    with pytest.raises(InputError, match=words):
        dataclasses.replace(GRID, **changes)


def test_a_bare_function_is_no_observation():
    for wrong in (write_grid, "support:write_grid", "Grid"):
        with pytest.raises(InputError, match=r"Observation\(name, shape, write\)"):
            gymnasium.make(V1, observation=wrong)
