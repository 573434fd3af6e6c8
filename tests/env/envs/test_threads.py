"""Threads that share one environment or batch take turns."""

import copy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest

from aggravation_agents import make_sb3_env
from aggravation_env import AggravationEnv, AggravationVectorEnv, GameBatch, aggravation_v0
from support import V1, FirstMove, first_legal, same

# Every step is the same call, so the order in which threads make them cannot matter.
ANY_MOVE = {"illegal_action": "random", "observation": "holes", "players": 6}
SIZE = 2000


def begun(env):
    env.reset(seed=0)
    return env


def sb3_env():
    env = make_sb3_env(SIZE, seed=0, **ANY_MOVE)
    env.reset()
    return env


VIEWS = {
    "vector": (
        lambda: begun(gymnasium.make_vec(V1, SIZE, opponents="expert", **ANY_MOVE)),
        lambda env: env.step(np.zeros(SIZE, int)),
        lambda env: env.state_dict(),
    ),
    "sb3": (
        sb3_env,
        lambda env: env.step(np.zeros(SIZE, int)),
        lambda env: (env.native.state_dict(), env.get_attr("episode_lengths", range(20))),
    ),
    "single": (
        lambda: begun(AggravationEnv(FirstMove(), **ANY_MOVE)),
        lambda env: env.step(0),
        lambda env: env.game.key(),
    ),
    "aec": (lambda: begun(aggravation_v0.env(**ANY_MOVE)), lambda env: env.step(0), lambda env: env.game.key()),
    "parallel": (
        lambda: begun(aggravation_v0.parallel_env(**ANY_MOVE)),
        lambda env: env.step(dict.fromkeys(env.agents, 0)),
        lambda env: env.game.key(),
    ),
}


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


def on_four_threads(call, times):
    together = threading.Barrier(4)

    def work(_):
        together.wait()
        return [call() for _ in range(times)]

    with ThreadPoolExecutor(4) as pool:
        return [result for results in pool.map(work, range(4)) for result in results]


@pytest.mark.parametrize("view", VIEWS)
def test_steps_from_four_threads_are_those_of_one(view):
    make, step, state_of = VIEWS[view]
    times = {"single": 8, "aec": 50, "parallel": 50}.get(view, 20)
    alone = make()
    for _ in range(4 * times):
        step(alone)
    for _ in range(1 if view in ("vector", "sb3") else 8):
        shared = make()
        on_four_threads(lambda: step(shared), times)  # noqa: B023
        assert same(state_of(shared), state_of(alone))


def test_a_batch_that_threads_share_plays_only_legal_moves():
    """A thread's actions may be out of date by its turn. They are then refused, and change nothing."""
    shared, alone = (GameBatch(size=20_000, seed=0) for _ in range(2))

    def step():
        try:
            return shared.step(first_legal(shared.action_masks())) is not None
        except ValueError:
            return False

    for _ in range(sum(on_four_threads(step, 25))):
        alone.step(first_legal(alone.action_masks()))
    assert same(shared.state_dict(), alone.state_dict())


def test_a_copy_waits_for_the_step_that_is_under_way():
    asked, may_answer = threading.Event(), threading.Event()

    class Slow:
        def act(self, states):
            asked.set()
            may_answer.wait()
            return first_legal(states.action_masks())

        def __deepcopy__(self, memo):
            return self

    may_answer.set()
    env = begun(AggravationVectorEnv(64, Slow()))
    asked.clear(), may_answer.clear()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(env.step, first_legal(env.action_masks()))
        asked.wait()
        copied = pool.submit(copy.deepcopy, env)
        threading.Timer(0.2, may_answer.set).start()
    assert same(copied.result().state_dict(), env.state_dict())
