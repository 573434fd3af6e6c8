"""How functions are compiled and cached.

Compiled code allocates nothing, so it runs without Numba's reference counting. Call each `kernel`
with one set of argument types: processes that cache different signatures at once can mix them up.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_PROJECT_IMPORT = re.compile(r"^from (\.[\w.]*|aggravation_[\w.]+) import", re.MULTILINE)


def helper(function: F) -> F:
    """Make a function callable from compiled code, where it is inlined."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def subroutine(function: F) -> F:
    """A helper too large to be worth inlining: each copy would be compiled again."""
    return register_jitable(**_OPTIONS)(function)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk if it can be."""
    # Numba names cache files after the function, and by itself notices edits to that one file only.
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled._cache = _ForgivingCache(function)
    return compiled


def for_arguments_like(compiled: Any, *examples: Any) -> Any:
    """A kernel's machine code for arguments of the types of `examples`. Passing others can crash the process.

    Calling it skips Numba's search for the right version, which takes longer than a roll does.
    """
    return compiled.compile(tuple(map(numba.typeof, examples)))


class _ForgivingCache(FunctionCache):
    """A damaged cache file or a full disk costs a compilation, not the run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


@functools.cache
def _source(module_name: str) -> tuple[str, list[str]]:
    """A module's text, and the modules of this project that it imports from."""
    module = sys.modules[module_name]
    text = Path(str(module.__file__)).read_text(encoding="utf-8")
    names = [importlib.util.resolve_name(name, module.__package__) for name in _PROJECT_IMPORT.findall(text)]
    return text, [name for name in names if name in sys.modules]


@functools.cache
def _fingerprint(module_name: str) -> str:
    """A digest of a module and of everything that its kernels can reach."""
    reached = [module_name]
    for name in reached:
        reached += [imported for imported in _source(name)[1] if imported not in reached]
    texts = [str(numba.config.BOUNDSCHECK), *(_source(name)[0] for name in reached)]  # type: ignore[attr-defined]
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]


@intrinsic
def _count_bits(_context: Any, bits: Any) -> Any:
    return numba.int64(numba.int64), lambda _, builder, __, args: builder.ctpop(args[0])


# Typed for callers: an intrinsic takes its first argument from the compiler.
count_bits: Callable[[int], int] = _count_bits  # type: ignore[assignment]


@helper
def lowest_bit(bits: int) -> int:
    return count_bits((bits & -bits) - 1)
