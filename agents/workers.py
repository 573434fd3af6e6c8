"""Run tasks on threads or on Ray. Results come in the order of the tasks, wherever they ran."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from aggravation_env.common.extras import require_extra
from aggravation_env.common.threads import Tasks, thread_count

T = TypeVar("T")


class Workers(Protocol):
    def map(self, work: Callable[[Any, Any], T], shared: Any, tasks: Iterable[Any]) -> Generator[T, None, None]:
        """`work(shared, task)` for each task. Only a few are under way at once, so memory stays flat."""


def in_order(
    submit: Callable[[Any], Any],
    result: Callable[[Any], T],
    cancel: Callable[[Any], object],
    tasks: Iterable[Any],
    ahead: int,
) -> Generator[T, None, None]:
    pending: collections.deque[Any] = collections.deque()
    try:
        for task in tasks:
            pending.append(submit(task))
            if len(pending) >= ahead:
                yield result(pending.popleft())
        while pending:
            yield result(pending.popleft())
    finally:
        for unwanted in pending:
            cancel(unwanted)


class Threads:
    def __init__(self, count: int | None = None) -> None:
        self._count = thread_count(count)

    def map(self, work: Callable[[Any, Any], T], shared: Any, tasks: Iterable[Any]) -> Generator[T, None, None]:
        if self._count == 1 or not getattr(shared, "thread_safe", True):
            yield from (work(shared, task) for task in tasks)
            return
        running = Tasks()
        with ThreadPoolExecutor(self._count) as pool:
            try:
                yield from in_order(
                    lambda task: pool.submit(running.run, work, shared, task),
                    lambda future: future.result(),
                    lambda future: future.cancel(),
                    tasks,
                    2 * self._count,
                )
            finally:
                running.wanted = False


@contextlib.contextmanager
def open_workers(threads: int | None, ray: bool | str | None) -> Iterator[Workers]:
    """Threads, or Ray: `True` for a local one, or a cluster's address."""
    if not ray:
        yield Threads(threads)
        return
    require_extra("ray", "Running on Ray", "ray")
    from .ray_workers import ray_workers

    with ray_workers(None if ray is True else ray) as workers:
        yield workers
