"""What happens around the compilation of a kernel."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    _say_so()
    collecting = gc.isenabled()
    gc.disable()  # the compiler makes a million objects, and searching them for cycles slows it
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@functools.cache
def _say_so() -> None:
    """Once in a process, and only to a person who waits."""
    with contextlib.suppress(AttributeError, OSError, ValueError):  # stderr may be missing or closed
        if sys.stderr.isatty():
            print("Compiling aggravation-env's engine for its first use. This takes some seconds.", file=sys.stderr)
