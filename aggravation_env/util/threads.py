"""Run kernels on plain threads, and make threads that share games take turns.

Numba's own parallel runtime does not survive a fork.
"""

from __future__ import annotations

import functools
import os
import queue
import threading
from collections.abc import Callable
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


@functools.lru_cache(maxsize=64)
def even_slices(size: int, parts: int) -> tuple[slice, ...]:
    """`range(size)` cut into `parts`, or into fewer if some would be empty."""
    parts = min(parts, size)
    return tuple(slice(size * part // parts, size * (part + 1) // parts) for part in range(parts))


def in_slices(work: Callable[[slice], T], size: int, threads: int) -> list[T]:
    """Call `work` on even slices of `range(size)`, side by side. Returns its results in order.

    It hands them over by a bare queue and a lock. With a `ThreadPoolExecutor`, a batch of 10,000 games gains little.
    """
    if threads <= 1 or size <= 1:
        return [work(slice(0, size))]
    first, *rest = even_slices(size, threads)
    tasks, idle, others = Tasks(), _idle_threads(os.getpid()), []
    try:
        for rows in rest:
            try:
                inbox = idle.pop()
            except IndexError:
                threading.Thread(target=_serve, args=(inbox := queue.SimpleQueue(), idle), daemon=True).start()
            running, outcome = threading.Lock(), list[Any]([None, None])
            running.acquire()
            inbox.put((tasks, work, rows, running, outcome))
            others.append((running, outcome))
        results = [work(first)]
        for running, outcome in others:
            with running:
                result, error = outcome
            if error:
                raise error
            results.append(result)
        return results
    except BaseException:
        tasks.wanted = False
        for running, _ in others:
            with running:
                pass
        raise


@functools.cache
def _idle_threads(_process: int) -> list[queue.SimpleQueue]:
    """Their inboxes. A forked child has no threads, so each process has its own."""
    return []


def _serve(inbox: queue.SimpleQueue, idle: list[queue.SimpleQueue]) -> None:
    while True:
        tasks, work, rows, running, outcome = inbox.get()
        try:
            outcome[0] = tasks.run(work, rows)
        except BaseException as error:
            outcome[1] = error
        del work, outcome  # so that the caller alone holds its arrays
        idle.append(inbox)
        running.release()
