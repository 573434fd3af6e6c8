"""Interleaved timing, so that all contestants meet the same load on the machine."""

import statistics
import time

ROUNDS, SECONDS = 7, 0.3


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
