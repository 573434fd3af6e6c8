"""Interleaved timing, so that all contestants meet the same load on the machine."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS, SECONDS = 7, 0.3
_AEC_STEP = "env.step(env.last()[0]['action_mask'].argmax())"
STARTS = {
    "AEC": ("ours.aggravation_v0.env()", _AEC_STEP),
    "AEC, six players": ("ours.aggravation_v0.env(players=6)", _AEC_STEP),
    "Gymnasium": ("gymnasium.make('Aggravation-v0')", "env.step(0)"),
}


def rate(work):
    """The steps a second of a function that does some work and returns how many steps that was."""
    steps, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < SECONDS:
        steps += work()
    return steps / elapsed


def rates(contestants, rounds=ROUNDS):
    found = {name: [] for name in contestants}
    for work in contestants.values():
        work()  # compile and warm up
    for _ in range(rounds):
        for name, work in contestants.items():
            found[name].append(rate(work))
    return found


def summary(values):
    """The median, with the lowest and the highest."""
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def start_up(name, environment=os.environ):
    """Seconds to import and take a first step: on a cold compile cache, and the median on a warm one."""
    code = "import gymnasium, aggravation_env as ours; env = {}; env.reset(seed=0); {}".format(*STARTS[name])
    with tempfile.TemporaryDirectory() as cache:
        times = []
        for _ in range(6):
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", code], check=True, cwd=cache, env={**environment, "NUMBA_CACHE_DIR": cache}
            )
            times.append(time.perf_counter() - began)
    return f"{times[0]:.1f} s cold, {statistics.median(times[1:]):.2f} s warm"
