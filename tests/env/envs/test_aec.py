import copy
import functools
import pickle

import numpy as np
import pettingzoo
import pytest
from pettingzoo import test as checks
from pettingzoo.test.state_test import state_test
from pettingzoo.utils.conversions import turn_based_aec_to_parallel

from aggravation_env import IllegalMoveError, aggravation_v0
from support import TABLES, first_legal

OPENING = {"position": {"marbles": [[0, 0, 0, 9], [0] * 4, [0] * 4, [0] * 4], "player": 0, "roll": 6}}


def finish(env):
    """Each agent's return as `last` hands it out, its final info, and how often it was asked."""
    returns, infos, asked = dict.fromkeys(env.agents, 0.0), {}, []
    for agent in env.agent_iter():
        observation, reward, terminated, truncated, infos[agent] = env.last()
        returns[agent] += reward
        if not (terminated or truncated):
            asked.append((agent, int(observation["action_mask"].sum())))
        env.step(None if terminated or truncated else first_legal(observation["action_mask"]))
    return returns, infos, asked


@pytest.mark.filterwarnings("ignore::UserWarning")  # they warn of any dict observation that is not theirs
@pytest.mark.parametrize(
    "options", [*TABLES[::3], {"skip_forced": True, "shaping": 0.5}, {"max_cycles": 1}, {"mask_in_info": True}], ids=str
)
def test_pettingzoo_checks(options):
    make = functools.partial(aggravation_v0.env, **options)
    checks.api_test(make(), num_cycles=400)
    checks.api_test(aggravation_v0.raw_env(**options), num_cycles=50)
    checks.seed_test(make, num_cycles=50)
    state_test(make(), turn_based_aec_to_parallel(make()))


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="this PettingZoo has no registry")
def test_registry():
    assert pettingzoo.make("aec", "aggravation-v0", players=3).possible_agents == [
        "player_0",
        "player_1",
        "player_2",
    ]


@pytest.mark.parametrize("shaping", [0, 0.7])
@pytest.mark.parametrize(("options", "loss"), [({"players": 2}, -1), ({}, -1 / 3), ({"players": 6, "teams": 3}, -0.5)])
def test_each_seats_return(options, loss, shaping):
    env = aggravation_v0.env(**options, shaping=shaping)
    env.reset(seed=1)
    returns, infos, _ = finish(env)
    winners = env.unwrapped.game.winners
    assert list(returns.values()) == pytest.approx([1 if p in winners else loss for p in range(len(returns))])
    assert sum(returns.values()) == pytest.approx(0, abs=1e-9)
    assert [info["winners"] for info in infos.values()] == [winners] * len(returns)


def test_shaping_rewards_progress():
    env = aggravation_v0.env(shaping=1.0)
    env.reset(seed=0, options=OPENING)
    env.step(0)
    assert env.rewards["player_0"] > 0 > env.rewards["player_1"]
    assert sum(env.rewards.values()) == pytest.approx(0)


def test_a_six_gives_two_steps_and_only_the_mover_has_a_mask():
    env = aggravation_v0.env()
    env.reset(seed=0, options=OPENING)
    env.step(15)
    assert env.agent_selection == "player_0"
    assert [bool(env.observe(agent)["action_mask"].any()) for agent in env.agents] == [
        True,
        False,
        False,
        False,
    ]


def test_skip_forced_asks_only_for_choices_and_first_moves():
    env = aggravation_v0.env(skip_forced=True)
    env.reset(seed=2)
    forced = [agent for agent, choices in finish(env)[2] if choices == 1]
    assert sorted(forced) == env.possible_agents


def test_max_cycles_truncates():
    env = aggravation_v0.env(max_cycles=5)
    env.reset(seed=0)
    while not any(env.truncations.values()):
        env.step(first_legal(env.last()[0]["action_mask"]))
    assert all(env.truncations.values())
    assert not any(env.terminations.values())
    assert env.game._turns == 20
    assert set(finish(env)[0].values()) == {0}


@pytest.mark.parametrize(("options", "rewards"), [({}, [-1, 1 / 3, 1 / 3, 1 / 3]), ({"teams": 2}, [-1, 1, -1, 1])])
def test_forfeit(options, rewards):
    env = aggravation_v0.env(**options)
    env.reset(seed=0, options=OPENING)
    env.step(3)
    assert all(env.terminations.values())
    assert not any(env.truncations.values())
    returns, infos, _ = finish(env)
    assert list(returns.values()) == pytest.approx(rewards)
    assert infos["player_0"] == {"illegal_action": True, "winners": ()}


def test_an_illegal_action_can_be_replaced():
    env = aggravation_v0.env(illegal_action="random")
    env.reset(seed=0, options=OPENING)
    env.step(3)
    assert env.game.marbles[0] in ([0, 0, 1, 9], [0, 0, 0, 15])
    assert env.infos["player_0"] == {"illegal_action": True}


@pytest.mark.parametrize("action", [3, -1, 20, 0.0, True, None, [0], np.zeros(1, int), "0"])
def test_a_refused_action_changes_nothing(action):
    env = aggravation_v0.raw_env()
    env.reset(seed=0, options=OPENING)
    before = pickle.dumps(env)
    with pytest.raises(IllegalMoveError if action == 3 else ValueError, match="ction"):
        env.step(action)
    assert pickle.dumps(env) == before
    env.step(np.array(0))


def test_calls_out_of_order():
    env = aggravation_v0.env()
    for call in (
        env.last,
        env.state,
        lambda: env.step(0),
        lambda: env.observe("player_0"),
        lambda: next(env.agent_iter()),
    ):
        with pytest.raises(RuntimeError, match="reset"):
            call()
    env.reset()
    finish(env)
    with pytest.raises(RuntimeError, match="reset"):
        env.step(None)


def test_copies_keep_the_game_and_the_dice():
    env = aggravation_v0.env()
    env.reset(seed=4)
    for _ in range(30):
        env.step(first_legal(env.last()[0]["action_mask"]))
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert finish(env) == finish(copies[0]) == finish(copies[1])


def test_arrays_that_were_handed_out_never_change():
    env = aggravation_v0.env()
    env.reset(seed=0)
    observation = env.last()[0]
    kept = copy.deepcopy(observation)
    finish(env)
    assert all(np.array_equal(observation[key], kept[key]) for key in kept)


def test_the_parallel_conversion_plays_a_whole_game():
    env = turn_based_aec_to_parallel(aggravation_v0.env(players=3, shaping=0.3))
    observations, _ = env.reset(seed=0)
    returns = np.zeros(3)
    while env.agents:
        observations, rewards, *_ = env.step(
            {agent: first_legal(seen["action_mask"]) for agent, seen in observations.items()}
        )
        returns += list(rewards.values())
    assert sorted(returns) == pytest.approx([-0.5, -0.5, 1])
