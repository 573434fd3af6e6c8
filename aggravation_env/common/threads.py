"""Run kernels on plain threads. Numba's own parallel runtime does not survive a fork."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from .checks import whole_number

T = TypeVar("T")
MAX_THREADS = 1024


def thread_count(threads: int | None) -> int:
    """The threads asked for, or one for each core that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, 1, MAX_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS)  # a forked child has no threads, so each process has its own


def even_slices(size: int, parts: int) -> list[slice]:
    """`range(size)` cut into `parts`, or into fewer if some would be empty."""
    parts = min(parts, size)
    return [slice(size * part // parts, size * (part + 1) // parts) for part in range(parts)]


def in_slices(work: Callable[[slice], T], size: int, threads: int) -> list[T]:
    """Call `work` on even slices of `range(size)`, side by side. Returns its results in order."""
    if min(threads, size) <= 1:
        return [work(slice(0, size))]
    first, *rest = even_slices(size, threads)
    others = [_pool(os.getpid()).submit(work, rows) for rows in rest]
    try:
        own = work(first)
    finally:
        wait(others)
    return [own, *(other.result() for other in others)]
