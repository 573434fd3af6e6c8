import functools

import numpy as np
import pettingzoo
import pytest
from pettingzoo import test as checks
from pettingzoo.test.state_test import state_test

from aggravation_env import IllegalMoveError, InputError, aggravation_v0
from support import first_legal, same


@pytest.mark.filterwarnings("ignore::UserWarning")  # they play illegal actions, and pass an unknown option
@pytest.mark.parametrize(
    "options", [{}, {"players": 6, "teams": 3, "marbles": 1}, {"max_cycles": 3}, {"skip_forced": True}], ids=str
)
def test_pettingzoos_checks(options):
    make = functools.partial(aggravation_v0.parallel_env, **options)
    checks.parallel_api_test(make(), num_cycles=300)
    checks.parallel_api_test(make(mask_in_info=True), num_cycles=50)
    checks.parallel_seed_test(functools.partial(make, illegal_action="random"))
    state_test(aggravation_v0.env(**options), make())


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="this PettingZoo has no registry")
def test_registry():
    assert pettingzoo.make("parallel", "aggravation-v0", players=2).possible_agents == ["player_0", "player_1"]


@pytest.mark.parametrize("options", [{"players": 3, "marbles": 2, "shaping": 0.5}, {"teams": 2, "marbles": 1}], ids=str)
def test_it_plays_the_aec_game_whatever_those_who_wait_do(options):
    env, aec = aggravation_v0.parallel_env(**options), aggravation_v0.env(**options)
    (seen, infos), _ = env.reset(seed=2), aec.reset(seed=2)
    kept, returns = [], np.zeros(len(env.agents))
    while env.agents:
        mover = aec.agent_selection
        assert [agent for agent in infos if infos[agent]["to_move"]] == [mover]
        for agent, own in seen.items():
            assert own in env.observation_space(agent)
            assert np.array_equal(own["observation"], aec.observe(agent)["observation"])
            legal = np.flatnonzero(aec.observe(agent)["action_mask"]).tolist() if agent == mover else [0]
            assert np.flatnonzero(own["action_mask"]).tolist() == legal
        action = first_legal(seen[mover]["action_mask"])
        seen, rewards, terminated, truncated, infos = env.step(dict.fromkeys(env.agents, 4) | {mover: action})
        aec.step(action)
        assert (rewards, terminated, truncated) == (aec.rewards, aec.terminations, aec.truncations)
        returns += list(rewards.values())
        kept.append(terminated)
    winners = aec.game.winners
    assert returns[list(winners)] == pytest.approx(1)
    assert returns.sum() == pytest.approx(0, abs=1e-9)
    assert [all(flags.values()) for flags in kept[-2:]] == [False, True]
    last = {"winners": np.isin(range(len(infos)), winners), "to_move": False, "illegal_action": False}
    assert all(same(last, info) for info in infos.values())
    assert all(np.flatnonzero(own["action_mask"]).tolist() == [0] for own in seen.values())
    with pytest.raises(RuntimeError, match="reset"):
        env.step({})


def test_a_truncated_game_keeps_the_movers_mask():
    env, masks = aggravation_v0.parallel_env(max_cycles=30, mask_in_info=True), set()
    for seed in range(10):
        infos = env.reset(seed=seed)[1]
        while env.agents:
            *_, truncated, infos = env.step({agent: first_legal(infos[agent]["action_mask"]) for agent in env.agents})
        last = infos[f"player_{env.game.player}"]["action_mask"]
        assert all(truncated.values())
        assert np.flatnonzero(last).tolist() == ([move.action for move in env.game.legal_moves()] or [0])
        masks.add(last.tobytes())
    assert len(masks) > 2


def test_bad_actions():
    env = aggravation_v0.parallel_env(illegal_action="raise")
    env.reset(seed=0)
    mover = f"player_{env.game.player}"
    for actions, words in (([0] * 4, "dict"), ({}, mover), ({mover: 0, "player_9": 0}, "Unknown agent")):
        with pytest.raises(InputError, match=words):
            env.step(actions)
    with pytest.raises(IllegalMoveError):
        env.step({mover: 3})
    env = aggravation_v0.parallel_env(illegal_action="random")
    env.reset(seed=0)
    assert [agent for agent, info in env.step({mover: 3})[4].items() if info["illegal_action"]] == [mover]
