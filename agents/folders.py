"""Folders that one process at a time writes to."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import filelock

from aggravation_env import InputError
from aggravation_env.common.files import PARTIAL_SUFFIX

RUNS = Path("runs")
_LOCK = ".lock"


def is_unused(folder: Path) -> bool:
    if not folder.exists():
        return True
    return folder.is_dir() and all(path.name == _LOCK or path.suffix == PARTIAL_SUFFIX for path in folder.iterdir())


def numbered(name: str) -> Iterator[Path]:
    """runs/name, runs/name-2, ..."""
    return (RUNS / (name if count == 1 else f"{name}-{count}") for count in itertools.count(1))


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder and hold its lock. The system frees the lock however the process ends."""
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another run. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise OSError(error.errno, f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from error
    try:
        for leftover in folder.rglob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        yield
    finally:
        lock.release()
