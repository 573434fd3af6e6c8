"""Run kernels on plain threads, and make threads that share games take turns.

Numba's own parallel runtime does not survive a fork.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from .checks import whole_number

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
MAX_THREADS = 1024
_current = threading.local()


class GamesLock(type(threading.RLock())):  # type: ignore[misc]
    """Kernels release the GIL, so games that threads may share need a lock. A copy of the games gets a new one."""

    def __reduce__(self) -> tuple[Any, ...]:
        return GamesLock, ()


def exclusive(method: F) -> F:
    """Make a method wait for its object's `_lock`."""

    @functools.wraps(method)
    def waiting(self: Any, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return method(self, *args, **kwargs)

    return waiting  # type: ignore[return-value]


class Unwanted(BaseException):
    """Ends a task whose result nobody waits for any more. No handler of users' errors catches it."""


class Tasks:
    """Work on other threads that can be called off. Ctrl-C reaches only the main thread."""

    def __init__(self) -> None:
        self.wanted = True

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        _current.tasks = self
        try:
            return work(*arguments)
        finally:
            _current.tasks = None


def stop_if_unwanted() -> None:
    """End this thread's task if it was called off. Each loop that can run long calls this."""
    tasks = getattr(_current, "tasks", None)
    if tasks and not tasks.wanted:
        raise Unwanted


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
    tasks = Tasks()
    others = [_pool(os.getpid()).submit(tasks.run, work, rows) for rows in rest]
    try:
        return [work(first), *(other.result() for other in others)]
    except BaseException:
        tasks.wanted = False
        wait(others)
        raise
