"""What users can do with public names, beside an earlier commit in the same run, on one thread.

Usage: python benchmarks/open_core.py [COMMIT]. By default the release aa9ba40.
Each version runs in a process of its own, and the two take turns.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from aggravation_agents import evaluate
from aggravation_env import Rules, States, aggravation_v0, make_player
from timing import ROUNDS, rate, ratio, summary, two_versions
from workloads import (
    aec_steps,
    batch_steps,
    gymnasium_steps,
    mixed_batch,
    moves_to_try,
    one_game,
    sb3_steps,
    single_steps,
)

BUILT_IN_SEARCH, USERS_SEARCH = "built-in search to depth 3, positions", "a user's search, positions"


def batched_expectimax(values, states, depth):
    """What a user would write: each side's chance before the roll."""
    if depth == 0:
        return values(states)
    rolled = states.with_every_roll()
    parent, _, children = rolled.successors()
    chances = batched_expectimax(values, children, depth - 1)
    own = chances[np.arange(len(parent)), rolled.player[parent] % states.rules.sides]
    best = np.lexsort((own, parent))[np.cumsum(np.bincount(parent)) - 1]
    return chances[best].reshape(len(states), 6, -1).mean(axis=1)


def searches():
    games = list(map(mixed_batch(8).game, range(8)))
    champion, deep, each = make_player("champion"), make_player("champion@3"), list(States.of(games))
    assert np.allclose(batched_expectimax(champion.values, each[0], 3), deep.values(each[0]), atol=1e-5)
    return {
        BUILT_IN_SEARCH: lambda: len([deep.win_chances(game, before_roll=True) for game in games]),
        USERS_SEARCH: lambda: len([batched_expectimax(champion.values, one, 3) for one in each]),
    }


def decisions(players):
    rules = Rules(players)
    states, champion = mixed_batch(4096, rules, skip_forced=True).states, make_player("champion", rules)
    return lambda: len(champion.act(states))


def matches(player, opponent, games):
    return lambda: evaluate(player, opponent, games=games, luck="race", threads=1).games


def contestants():
    states, edges = mixed_batch(4096).states, moves_to_try()
    policy = Path(__file__).parent.parent / "tests/data/formats/run-1"
    return {
        **searches(),
        "successors of 4,096 states, children": lambda: len(states.successors()[0]),
        **{f"champion on 4,096 states of {players} players, decisions": decisions(players) for players in (2, 4, 6)},
        "Game.child, nodes": lambda: len([game.child(move, 3) for game, move in edges]),
        'Game, "board", steps': one_game,
        'GameBatch of 1,024, "board", steps': batch_steps(1024, "board"),
        'GameBatch of 1,024, "moves", steps': batch_steps(1024, "moves"),
        'GameBatch of 100,000, "board", steps': batch_steps(100_000, "board"),
        'raw_env, "board", steps': aec_steps(aggravation_v0.raw_env(observation="board")),
        'env(), "moves", steps': aec_steps(aggravation_v0.env()),
        'vector environment of 1,024, "holes", steps': gymnasium_steps(1024, "holes"),
        'vector environment of 1, "moves", steps': gymnasium_steps(1, "moves"),
        'Gymnasium environment, "moves", steps': single_steps(),
        **{f'make_sb3_env of {size}, "moves", steps': sb3_steps(size) for size in (16, 512)},
        "evaluate expert against random, games": matches("expert", "random", 1920),
        "evaluate a checkpoint against expert, games": matches(policy, "expert", 1920),
    }


def serve():
    """Measure each contestant that is named on stdin."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    found = contestants()
    for work in found.values():
        work()  # compile and warm up
    print(*found, sep="\t", flush=True)
    for name in map(str.strip, sys.stdin):
        print(rate(found[name]), flush=True)


def compare(environments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    workers = [subprocess.Popen([sys.executable, __file__, "--serve"], env=env, **pipes) for env in environments]
    names = [worker.stdout.readline().strip().split("\t") for worker in workers][-1]
    found = {name: ([], []) for name in names}
    for _ in range(ROUNDS):
        for name in names:
            for worker, rates in zip(workers, found[name], strict=True):
                print(name, file=worker.stdin)
                rates.append(float(worker.stdout.readline()))
    for worker in workers:
        worker.communicate()
    print("| each second | then | now | ratio |")
    for name, (then, now) in found.items():
        print(f"| {name} | {summary(then)} | {summary(now)} | {ratio(now, then)} |")
    slower = ratio(found[BUILT_IN_SEARCH][1], found[USERS_SEARCH][1])
    print(f"| a user's search, times the built-in one's time | | {slower} | |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    else:
        with two_versions() as (versions, _):
            compare(versions)
