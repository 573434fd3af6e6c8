"""Interleaved timing, so that all contestants meet the same load on the machine."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS, SECONDS = 7, 0.3
RELEASE = "aa9ba40"  # the oldest commit whose interfaces the comparisons know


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


def ratio(rates, others):
    """Taken round by round, since the machine's speed changes more between rounds than within one."""
    return f"{statistics.median(one / other for one, other in zip(rates, others, strict=True)):.2f}"


@contextlib.contextmanager
def two_versions():
    """The environment variables for an earlier commit and for this checkout, and the earlier one's folder of configs.

    The command line names that commit. It is not installed, so it can load only built-in players and plain checkpoints.
    """
    command = ["git", "archive", sys.argv[1] if sys.argv[1:] else RELEASE]
    archive = subprocess.run(command, cwd=Path(__file__).parent.parent, check=True, capture_output=True).stdout
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        agents = Path(folder, "agents").rename(Path(folder, "aggravation_agents"))
        configs = Path(folder, "configs").rename(agents / "configs")
        yield ({**os.environ, "PYTHONPATH": folder}, dict(os.environ)), configs
