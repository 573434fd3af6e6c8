"""Mistakes that are easy to make around an environment do not pass in silence."""

import warnings

import gymnasium
import numpy as np
import pytest

from aggravation_env import AggravationVectorEnv, InputError, PlayerError, aggravation_v0
from support import V1, first_legal, same

ILLEGAL = 3  # at the first move of any game
VIEWS = {
    "aec": (aggravation_v0.env, lambda env: env.step(ILLEGAL)),
    "parallel": (aggravation_v0.parallel_env, lambda env: env.step(dict.fromkeys(env.agents, ILLEGAL))),
    "single": (lambda **options: gymnasium.make(V1, **options), lambda env: env.step(ILLEGAL)),
    "vector": (lambda **options: gymnasium.make_vec(V1, 3, **options), lambda env: env.step([0, ILLEGAL, ILLEGAL])),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(("illegal_action", "count"), [("forfeit", 1), ("random", 0)])
def test_a_forfeit_warns_once(view, illegal_action, count):
    make, step = VIEWS[view]
    env = make(illegal_action=illegal_action)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for seed in range(3):
            env.reset(seed=seed)
            step(env)
    assert ["action_mask" in str(warning.message) for warning in caught] == [True] * count


def test_legal_play_and_the_step_that_resets_do_not_warn():
    env, ended = gymnasium.make_vec(V1, 8, players=2, marbles=1), np.zeros(8, bool)
    env.reset(seed=0)
    with warnings.catch_warnings(action="error"):
        for _ in range(60):
            ended = env.step(np.where(ended, ILLEGAL, first_legal(env.action_masks())))[2]


@pytest.mark.parametrize("view", VIEWS)
def test_an_unknown_option_of_reset_warns(view):
    env = VIEWS[view][0]()
    with pytest.warns(UserWarning, match="'positon'. Did you mean 'position'"):
        env.reset(seed=0, options={"positon": {}})
    with pytest.raises(InputError, match="must be a dict"):
        env.reset(options=["position"])


@pytest.mark.parametrize("make", [aggravation_v0.env, aggravation_v0.raw_env])
def test_a_loop_that_forgets_to_step_raises(make):
    env = make()
    env.reset(seed=0)
    with pytest.raises(AssertionError, match=r"call step\(\)"):
        for _ in env.agent_iter(5):
            env.last()
    for _ in env.agent_iter(3):  # a new loop, a reset and a refused action are no fault
        env.reset()
    for _ in env.agent_iter(3):
        with pytest.raises(InputError):
            env.step(-5)


@pytest.mark.parametrize("make", [gymnasium.make, lambda *given, **options: gymnasium.make_vec(*given, 3, **options)])
def test_an_opponent_that_fails_in_reset_leaves_the_game_and_its_masks(make):
    class Moody:
        fails = True

        def act(self, states):
            assert not self.fails
            return first_legal(states.action_masks())

    moody, position = Moody(), {"position": {"marbles": [[0, 0, 3, 9], [0, 0, 20, 30]], "player": 1, "roll": 1}}
    env = make(V1, players=2, seat=0, opponents=moody).unwrapped
    with pytest.raises(PlayerError):
        env.reset(seed=0, options=position)
    with pytest.raises(RuntimeError, match="reset"):
        env.action_masks()
    moody.fails, reference = False, make(V1, players=2, seat=0, opponents=moody).unwrapped
    masks = env.reset(seed=1, options=position)[1]["action_mask"]
    reference.reset(seed=1, options=position)
    moody.fails = True
    with pytest.raises(PlayerError):
        env.reset(seed=2, options=position)
    moody.fails = False
    assert np.array_equal(env.action_masks(), masks)
    assert same(env.step(first_legal(masks)), reference.step(first_legal(masks)))


def test_a_vector_environment_whose_options_were_refused_can_be_closed():
    """Gymnasium 1.0 does that when it is collected."""
    env = AggravationVectorEnv.__new__(AggravationVectorEnv)
    with pytest.raises(InputError, match="opponents"):
        env.__init__(2, oponents="expert")
    env.close()
    assert env.closed
