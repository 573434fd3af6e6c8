"""The decorators that compile a function: `kernel` if Python calls it, and else `helper` or `subroutine`.

Compiled code allocates nothing and is written as plain loops. Call each function with one set of argument types,
since each further set is compiled anew.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable

from ..util.checks import InputError
from .numba_private import HELPER_OPTIONS, KERNEL_OPTIONS, cache_on_disk

F = TypeVar("F", bound=Callable[..., Any])

# Casts for compiled code.
int64: Any = np.int64  # helpers take 64-bit numbers only, so each is compiled once
uint64: Any = np.uint64  # for an index, which then needs no test for being negative
float32: Any = np.float32

_CONFIG: Any = numba.config
_PROJECT_IMPORT = re.compile(r"^from (\.[\w.]*|aggravation_[\w.]+) import", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk where that is possible."""
    if _CONFIG.DISABLE_JIT:
        return _refuse_to_play  # type: ignore[return-value]
    digest = _source_digest(function.__module__)
    # The cache knows a kernel by its name, so the name must change with any source that the kernel can reach.
    function.__qualname__ += f"_{digest}"
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **KERNEL_OPTIONS)(function)
    if digest:
        cache_on_disk(compiled, function)
    return compiled


def helper(function: F) -> F:
    """Make a function callable from compiled code, where it is inlined."""
    return register_jitable(forceinline=True, error_model="numpy", **HELPER_OPTIONS)(function)


def subroutine(function: F) -> F:
    """Make a function callable from compiled code without inlining it, so that a large one is compiled only once."""
    return register_jitable(error_model="numpy", **HELPER_OPTIONS)(function)


def _refuse_to_play(*_: Any) -> NoReturn:
    raise InputError(
        "aggravation-env cannot play while NUMBA_DISABLE_JIT is set: its engine uses machine integers and "
        "processor instructions that plain Python lacks. Unset NUMBA_DISABLE_JIT."
    )


@functools.cache
def _source_digest(module_name: str) -> str | None:
    """A digest of a module and of all that it imports from this project. None if a source file is missing."""
    reached = [module_name]
    try:
        for name in reached:
            reached += [imported for imported in _source(name)[1] if imported not in reached]
    except OSError:
        return None
    texts = [str(_CONFIG.BOUNDSCHECK), *(_source(name)[0] for name in reached)]
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]


@functools.cache
def _source(module_name: str) -> tuple[str, list[str]]:
    """A module's text, and the modules of this project that it imports from."""
    module = sys.modules[module_name]
    text = inspect.getsource(module)
    names = [importlib.util.resolve_name(name, module.__package__) for name in _PROJECT_IMPORT.findall(text)]
    return text, [name for name in names if name in sys.modules]
