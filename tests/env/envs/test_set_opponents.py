"""Opponents are replaced while games are under way."""

import gc
import weakref

import gymnasium
import numpy as np
import pytest

from aggravation_agents import make_sb3_env
from aggravation_env import InputError, OpponentPool, PlayerError
from support import V1, first_legal, same

SHORT = {"players": 2, "marbles": 2, "observation": "holes"}


class Counting:
    def __init__(self, fails=False):
        self.asked, self.fails = 0, fails

    def act(self, states):
        self.asked += len(states)
        if self.fails:
            raise KeyError("broken")
        return first_legal(states.action_masks())


def play(env, steps):
    return [env.step(first_legal(np.array(env.call("action_masks"))))[:4] for _ in range(steps)]


def finish(env):
    steps = [env.step(first_legal(env.unwrapped.action_masks()))]
    while not steps[-1][2]:
        steps.append(env.step(first_legal(steps[-1][4]["action_mask"])))
    return steps


def test_a_game_keeps_its_opponents_and_the_next_has_the_new_ones():
    changed, before, after = (gymnasium.make(V1, opponents=one, **SHORT) for one in ("random", "random", "expert"))
    for env in (changed, before, after):
        env.reset(seed=4)
    changed.get_wrapper_attr("set_opponents")("expert")
    assert changed.unwrapped.opponents == "expert"
    assert same(finish(changed), finish(before))
    for env in (changed, before, after):
        env.reset()
    steps = finish(changed)
    assert same(steps, finish(after))
    assert not same(steps, finish(before))


def test_the_native_vector_changes_as_gymnasiums_own_does():
    native, reference = (gymnasium.make_vec(V1, 4, mode, **SHORT) for mode in (None, "sync"))
    changes = [
        lambda env: env.call("set_opponents", Counting()),
        lambda env: env.set_attr("opponents", ["expert", Counting(), "expert", ["racer"]]),
        lambda env: env.envs[2].unwrapped.set_opponents(OpponentPool(["hunter", Counting()])),
        lambda env: env.set_attr("opponents", "careful"),
    ]
    native.reset(seed=0)
    reference.reset(seed=native.np_random_seed)
    for change in changes:
        for env in (native, reference):
            change(env)
        assert same(play(native, 45), play(reference, 45))
    assert native.get_attr("opponents") == reference.get_attr("opponents") == ("careful",) * 4


def test_a_league_can_go_on_for_ever():
    """More players than one lineup can number are in play at once, and those that have left are let go."""
    env, league = gymnasium.make_vec(V1, 16, **SHORT, autoreset_mode="same_step"), []
    env.reset(seed=0)
    for _ in range(50):
        pool = [Counting() for _ in range(40)]
        env.set_opponents(OpponentPool(pool))
        league.append(weakref.ref(pool[0]))
        play(env, 2)
    assert sum(player().asked for player in league if player()) > 0
    gc.collect()
    assert 3 < sum(player() is not None for player in league) <= 17


@pytest.mark.parametrize("bad", [{"opponents": "exprt"}, {"opponents": ["racer"] * 2}, {"games": [3]}], ids=str)
def test_a_refused_change_leaves_the_opponents(bad):
    env = gymnasium.make_vec(V1, 3, opponents="expert", **SHORT)
    with pytest.raises(InputError):
        env.set_opponents(**{"opponents": "racer", **bad})
    with pytest.raises(InputError, match="exprt"):
        env.set_attr("opponents", ["racer", "racer", "exprt"])
    assert env.get_attr("opponents") == ("expert",) * 3


def test_a_new_opponent_that_fails_changes_no_game():
    old = Counting()
    env, reference = (gymnasium.make_vec(V1, 32, opponents=old, marbles=4, observation="holes") for _ in range(2))
    for one in (env, reference):
        one.reset(seed=0)
        play(one, 30)
    env.set_opponents(Counting(fails=True))
    masks = env.action_masks()
    with pytest.raises(PlayerError, match="broken"):
        env.reset(seed=1)
    assert np.array_equal(env.action_masks(), masks)
    assert same(play(env, 10), play(reference, 10))


def test_saved_games_open_with_the_newest_opponents():
    env = gymnasium.make_vec(V1, 8, opponents=Counting(), **SHORT)
    env.reset(seed=0)
    env.set_opponents("expert")
    other, reference = (gymnasium.make_vec(V1, 8, opponents="expert", **SHORT) for _ in range(2))
    other.load_state_dict(env.state_dict())
    reference.reset(seed=0)
    assert np.array_equal(other.state_dict()["driver"], reference.state_dict()["driver"])
    assert not same(play(env, 30), play(other, 30))  # its own games go on with the earlier opponent


@pytest.mark.parametrize(
    "change",
    [
        lambda env, player: env.set_opponents(player, [1, -1]),
        lambda env, player: env.set_attr("opponents", player, [1, 3]),
        lambda env, player: env.env_method("set_opponents", player, indices=[1, 3]),
    ],
)
def test_through_sb3s_wrappers(change):
    from stable_baselines3.common.vec_env import VecNormalize

    env, player = VecNormalize(make_sb3_env(4, seed=0, **SHORT)), Counting()
    env.reset()
    change(env, player)
    assert env.get_attr("opponents") == ["random", player, "random", player]
    done = np.zeros(4, bool)
    while not done[[1, 3]].any():
        assert player.asked == 0
        done = env.step(first_legal(env.env_method("action_masks")))[2]
    for _ in range(40):
        env.step(first_legal(env.env_method("action_masks")))
    assert player.asked > 0
