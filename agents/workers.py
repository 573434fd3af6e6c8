"""Run tasks on threads or on Ray. Results come in the order of the tasks, wherever they ran."""

from __future__ import annotations

import collections
import contextlib
import inspect
import itertools
import logging
import os
import random
import signal
import socket
import sys
import threading
import urllib.parse
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from aggravation_env import InputError
from aggravation_env.util.checks import blamed
from aggravation_env.util.imports import MissingExtraError, imported_modules, require_extra
from aggravation_env.util.threads import Tasks, thread_count

T = TypeVar("T")

_RETRIES = 5  # of a task whose worker died
_LOCAL_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps Ray on loopback on Linux too
}


@contextlib.contextmanager
def open_workers(threads: int | None, ray: bool | str | None) -> Iterator[Threads | RayWorkers]:
    """Threads, or Ray: `True` for a local one, or a cluster's address."""
    if not ray:
        yield Threads(threads)
        return
    require_extra("ray", "Running on Ray", "ray")
    with ray_workers(None if ray is True else ray) as workers:
        yield workers


class Threads:
    """Workers that are threads of this process."""

    def __init__(self, count: int | None = None) -> None:
        self._count = thread_count(count)

    def map(self, work: Callable[[Any, Any], T], shared: Any, tasks: Iterable[Any]) -> Generator[T, None, None]:
        """`work(shared, task)` for each task; on the calling thread alone, unless `shared.thread_safe`."""
        if self._count == 1 or not shared.thread_safe:
            yield from (work(shared, task) for task in tasks)
            return
        running = Tasks()
        with ThreadPoolExecutor(self._count) as pool:
            futures = (pool.submit(running.run, work, shared, task) for task in tasks)
            try:
                yield from _in_order(futures, Future.result, Future.cancel, 2 * self._count)
            finally:
                running.wanted = False


class RayWorkers:
    """Workers on Ray. What the tasks share travels through its object store, so they need no common disk."""

    def map(
        self, work: Callable[[Any, Any], T], shared: Any, tasks: Iterable[Any], cores: int = 1, gpus: int = 0
    ) -> Generator[T, None, None]:
        """`work(shared, task)` for each task, which reserves that many cores and GPUs."""
        import ray

        def result(reference: Any) -> T:
            try:
                value, error = ray.get(reference)
            except ray.exceptions.RayError as failure:
                raise OSError(f"A task failed on Ray, whose nodes all need this package: {failure}") from None
            if error:
                raise error
            return value

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU", 0) >= gpus]
        if not nodes:  # Ray would wait for one for ever
            raise InputError('No node of this Ray has a GPU. Add one, or train with device = "cpu".')
        cores = max(1, min(cores, int(max(node.get("CPU", 0) for node in nodes))))
        remote: Any = ray.remote(max_retries=_RETRIES, num_cpus=cores, num_gpus=gpus)(_run_task)
        stored, ahead = ray.put(_pack(shared)), 3 * max(1, int(ray.cluster_resources().get("CPU", 1)))
        yield from _in_order((remote.remote(work, stored, task) for task in tasks), result, ray.cancel, ahead)


def _in_order(
    started: Iterator[Any], result: Callable[[Any], T], cancel: Callable[[Any], object], ahead: int
) -> Generator[T, None, None]:
    """The results of tasks that start as they are taken from `started`. Few run ahead, so that memory stays flat."""
    pending: collections.deque[Any] = collections.deque()
    try:
        pending.extend(itertools.islice(started, ahead))
        while pending:
            yield result(pending.popleft())
            pending.extend(itertools.islice(started, 1))
    finally:
        for unwanted in pending:
            cancel(unwanted)


def _run_task(work: Callable[[Any, Any], T], shared: bytes, task: Any) -> tuple[T | None, Exception | None]:
    from ray import cloudpickle

    try:
        return work(cloudpickle.loads(shared), task), None
    except Exception as error:  # raised again as it is by the caller, without Ray's wrapping
        return None, error


def _pack(shared: Any) -> bytes:
    """Pickle what tasks share, with the user's modules. Ray itself would unpack arrays that kernels cannot write to."""
    from ray import cloudpickle

    for name in imported_modules & sys.modules.keys():
        if "site-packages" not in str(getattr(sys.modules[name], "__file__", "site-packages")):
            cloudpickle.register_pickle_by_value(sys.modules[name])
    with blamed(lambda error: InputError(f"A player cannot be sent to Ray's workers ({error}). Run without --ray.")):
        return cloudpickle.dumps(shared)


@contextlib.contextmanager
def ray_workers(address: str | None) -> Iterator[RayWorkers]:
    """Use the Ray that the program has started, connect to `address`, or start a local one."""
    with _variables_restored(["RAY_CLIENT_MODE"]):  # importing Ray sets it
        import ray

    if ray.is_initialized():
        yield RayWorkers()
    elif address is None or address == "local":
        with loopback_only(), _connected("local", include_dashboard=False, _node_ip_address="127.0.0.1"):
            yield RayWorkers()
    else:
        if address != "auto":
            _require_listener(str(address))
        with _connected(address):
            yield RayWorkers()


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Ray nodes that are started inside this stay on loopback and contact nobody."""
    ray_constants, services = _private_modules()
    before = services.start_api_server, ray_constants.ENABLE_RAY_CLUSTER
    with _variables_restored(_LOCAL_ONLY):
        os.environ.update(_LOCAL_ONLY)
        # With the dashboard off, its process still starts for the usage statistics alone, and asks the cloud
        # providers' metadata addresses where it is even when those are off too. So it is not started.
        services.start_api_server = lambda *args, **kwargs: (None, None)
        ray_constants.ENABLE_RAY_CLUSTER = False  # it has read the environment already
        try:
            yield
        finally:
            services.start_api_server, ray_constants.ENABLE_RAY_CLUSTER = before


def _private_modules() -> tuple[Any, Any]:
    """The only parts of Ray that we use and it does not promise. Without them a local Ray is not started at all."""
    import ray

    try:
        from ray._private import ray_constants, services

        _ = ray_constants.ENABLE_RAY_CLUSTER, services.start_api_server
        if "_node_ip_address" not in (inspect.getdoc(ray.init) or ""):
            raise AttributeError("ray.init has no _node_ip_address")
    except (ImportError, AttributeError) as error:
        raise MissingExtraError(
            f"Ray {ray.__version__} has changed a part that keeps a local Ray on this machine ({error}). Start Ray "
            "yourself and give its address, or install a version that works: pip install 'ray==2.61.*'"
        ) from error
    return ray_constants, services


def _require_listener(address: str) -> None:
    """Refuse an address at which nothing listens. Ray itself would keep trying for minutes."""
    try:
        parts = urllib.parse.urlsplit(address if "://" in address else f"//{address}")
        socket.create_connection((parts.hostname, parts.port or 6379), timeout=5).close()
    except (OSError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). Give HOST:PORT, or no address.") from None


@contextlib.contextmanager
def _connected(address: str, **options: Any) -> Iterator[None]:
    """Start Ray and shut it down, and then undo its changes to a signal handler, a log level and the debugger."""
    import ray

    logger, on_sigterm = logging.getLogger("ray"), signal.getsignal(signal.SIGTERM)
    level = logger.level
    with _variables_restored(["PYTHONBREAKPOINT"]):
        try:
            try:
                with _random_restored():
                    ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
            except ValueError as error:
                raise InputError(f"Ray cannot connect to {address}: {error}") from None
            yield
        finally:
            with _random_restored():
                ray.shutdown()
            logger.setLevel(level)
            if on_sigterm is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_sigterm)


@contextlib.contextmanager
def _variables_restored(names: Iterable[str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


@contextlib.contextmanager
def _random_restored() -> Iterator[None]:
    """Ray draws from Python's global generator when it starts and when it stops."""
    before = random.getstate()
    try:
        yield
    finally:
        random.setstate(before)
