"""The engine's own figures: playouts, the vector environment, scaling, start-up and drawing."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc

import gymnasium
import numpy as np

from aggravation_env import GameBatch, Rules, aggravation_v0, make_player
from aggravation_env.engine.jit import kernel
from aggravation_env.engine.layout import NOBODY
from aggravation_env.engine.moves import deal_next, only_action, play, random_action
from aggravation_env.engine.tables import tables_for
from aggravation_env.common.threads import in_slices
from timing import rates, summary


@kernel
def random_playouts(tables, games):
    rolls = 0
    for game in games:
        deal_next(tables[0], game)
        while game.winner == NOBODY:
            play(tables[0], game, random_action(game) if game.legal & (game.legal - 1) else only_action(game))
            rolls += 1
    return rolls


def playouts(threads):
    games = GameBatch(size=2000, seed=0)._games

    def work():
        counts = []
        in_slices(lambda rows: counts.append(random_playouts(tables_for(Rules()), games[rows])), len(games), threads)
        return sum(counts)

    return work


def vector_steps():
    env = gymnasium.make_vec("Aggravation-v0", 1024, opponents="random", observation="holes")
    held = [env.reset(seed=0)[1]]

    def work():
        held[0] = env.step(held[0]["action_mask"].argmax(1))[4]
        return 1024

    return work


def batch_steps(size, threads=1, observation="board"):
    games = GameBatch(size=size, seed=0, threads=threads)
    for _ in range(300):  # spread the games over all stages
        games.step(games.random_actions())

    def work():
        games.observe(observation), games.action_masks()
        return len(games.step(games.random_actions()))

    return work


def champion_decisions(players):
    batch, champion = GameBatch(Rules(players), 1024, 0, skip_forced=True), make_player("champion", Rules(players))
    return lambda: len(batch.step(champion._act(batch._games)))


def frames():
    env = aggravation_v0.env(render_mode="rgb_array")

    def work():
        env.reset()
        for _ in range(30):
            env.step(random.choice(env.game.legal_moves()).action)
            env.render()
        return 30

    return work


def start_up(make, step):
    """Seconds to import and take a first step: on a cold compile cache, and the median on a warm one."""
    with tempfile.TemporaryDirectory() as cache:
        times = []
        for _ in range(4):
            began = time.perf_counter()
            code = f"import gymnasium, aggravation_env as ours; env = {make}; env.reset(seed=0); {step}"
            subprocess.run([sys.executable, "-c", code], check=True, env={**os.environ, "NUMBA_CACHE_DIR": cache})
            times.append(time.perf_counter() - began)
    return f"{times[0]:.1f} s cold, {statistics.median(times[1:]):.2f} s warm"


if __name__ == "__main__":
    contestants = {
        "random playouts, rolls/s": playouts(1),
        "random playouts on two threads": playouts(2),
        "vector environment, learner steps/s": vector_steps(),
        **{f'batch of {size:,}, "board"': batch_steps(size) for size in (1000, 10_000, 100_000)},
        **{f'batch of {size:,}, "board", two threads': batch_steps(size, 2) for size in (10_000, 100_000)},
        **{f'batch of {size:,}, "holes"': batch_steps(size, observation="holes") for size in (1000, 100_000)},
        **{f"champion, {players} players, decisions/s": champion_decisions(players) for players in (2, 4, 6)},
        "rgb_array frames/s": frames(),
    }
    for name, values in rates(contestants).items():
        print(f"{name}: {summary(values)}")
    tracemalloc.start()
    million = GameBatch(size=1_000_000, seed=0)
    print(
        "a million games: {:.0f} MB, {:.0f} MB while dealing".format(*np.array(tracemalloc.get_traced_memory()) / 1e6)
    )
    aec_step = "env.step(env.last()[0]['action_mask'].argmax())"
    print("start-up, AEC:", start_up("ours.aggravation_v0.env()", aec_step))
    print("start-up, AEC, six players:", start_up("ours.aggravation_v0.env(players=6)", aec_step))
    print("start-up, Gymnasium:", start_up("gymnasium.make('Aggravation-v0')", "env.step(0)"))
