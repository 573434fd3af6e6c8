"""Run kernels on plain threads. Numba's own parallel runtime does not survive a fork."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from .checks import whole_number

MAX_THREADS = 1024


def thread_count(threads: int | None) -> int:
    """The threads asked for, or one for each core that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, 1, MAX_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS)  # a forked child has no threads, so each process has its own


def in_slices(work: Callable[[slice], object], size: int, threads: int) -> None:
    """Call `work` on even slices of `range(size)`, side by side."""
    threads = min(threads, size)
    if threads <= 1:
        work(slice(0, size))
        return
    slices = [slice(size * part // threads, size * (part + 1) // threads) for part in range(threads)]
    others = [_pool(os.getpid()).submit(work, rows) for rows in slices[1:]]
    try:
        work(slices[0])
    finally:
        wait(others)
    for other in others:
        other.result()
