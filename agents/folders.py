"""Folders that one process at a time writes to."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import filelock

from aggravation_env import InputError
from aggravation_env.util.files import PARTIAL_SUFFIX

RUNS = Path("runs")
_LOCK = ".lock"


def is_unused(folder: Path) -> bool:
    if not folder.exists():
        return True
    return folder.is_dir() and all(path.name == _LOCK or path.suffix == PARTIAL_SUFFIX for path in folder.iterdir())


def new_numbered(name: str) -> Path:
    """Make the first of runs/name, runs/name-2, ... that is free. Two processes never get the same."""
    for count in itertools.count(1):
        folder = RUNS / (name if count == 1 else f"{name}-{count}")
        with _writing_to(folder):
            RUNS.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


@contextlib.contextmanager
def _writing_to(folder: Path, choice: str = "--out") -> Iterator[None]:
    try:
        yield
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another run. Wait for it, or choose another {choice}.") from None
    except OSError as error:
        raise OSError(error.errno, f"Cannot write to {folder}: {error.strerror}. Choose another {choice}.") from error


@contextlib.contextmanager
def claimed(folder: Path, choice: str = "--out") -> Iterator[None]:
    """Make the folder and hold its lock. The system frees the lock however the process ends.

    An error tells the user to make another `choice`.
    """
    lock = filelock.FileLock(folder.absolute() / _LOCK, timeout=0)
    with _writing_to(folder, choice):
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        for leftover in folder.rglob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        yield
    finally:
        lock.release()
