"""The time and peak memory of whole commands, on a warm compile cache. It begins with `train quick`."""

import cProfile
import os
import pstats
import subprocess
import sys
import tempfile
import time

CALLS = ("step_wait", "env_method")  # of the SB3 adapter
COMMANDS = [
    "--help",
    "train quick",
    "evaluate runs/quick --opponents expert --games 10000",
    "evaluate runs/quick --opponents random,expert --games 100000 --luck none --seed 2026",
    "evaluate expert --opponents random --games 100000",
    "evaluate expert --opponents random --games 1000000",
    "solve --players 2 --marbles 2",
    "solve --players 2 --marbles 2 --arms 6",
    "evaluate expert --opponents racer --games 1 --record games",
    "replay games/game-000000.txt --html game.html",
]


def environment_share():
    """The share of PPO's training time that goes into the environment, its adapter included."""
    from aggravation_agents.config.reading import find_config, load_config
    from aggravation_agents.training.job import Job
    from aggravation_agents.training.learner import Learner

    learner = Learner(Job.load(load_config(find_config("quick"))))
    learner.iterate()
    with cProfile.Profile() as profile:
        for _ in range(20):
            learner.iterate()
    stats = pstats.Stats(profile)
    in_adapter = [
        times[3] for (file, _, name), times in stats.stats.items() if file.endswith("sb3.py") and name in CALLS
    ]
    return sum(in_adapter) / stats.total_tt


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for line in COMMANDS:
            began, command = time.perf_counter(), [sys.executable, "-m", "aggravation_agents", *line.split()]
            shown = None if line.startswith(("train", "solve", "evaluate runs")) else subprocess.DEVNULL
            process = subprocess.Popen(
                command, cwd=folder, env={**os.environ, "AGGRAVATION_CACHE": folder}, stdout=shown
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"aggravation {line} failed")
            print(
                f"aggravation {line}: {time.perf_counter() - began:.2f} s, {usage.ru_maxrss / 1024:.0f} MB", flush=True
            )
    print(f"the environment's share of PPO's time: {environment_share():.1%}")
