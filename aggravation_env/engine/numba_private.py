"""Every name of Numba's that it does not promise to keep. A version without one is refused, with the fix."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numba


def _unsupported(missing: object) -> ImportError:
    return ImportError(
        f"aggravation-env cannot use numba {numba.__version__}, which has changed a part that it relies on "
        f"({missing}). Upgrade aggravation-env, or install a version that works: pip install 'numba==0.68.*'"
    )


try:
    from numba.core.caching import FunctionCache
    from numba.core.cgutils import alloca_once_value, for_range
    from numba.core.cpu import CPUContext, CPUTargetOptions
except ImportError as error:
    raise _unsupported(error) from error

stack_variable = alloca_once_value
__all__ = ["NO_ALLOCATION", "array_data", "cache_on_disk", "for_range", "machine_code", "stack_variable"]

NO_ALLOCATION = {"_nrt": False, "no_cfunc_wrapper": True}  # options of the compiler
_NEEDED = (
    (FunctionCache, ("load_overload", "save_overload", "flush")),
    (CPUContext, ("make_array",)),
    (CPUTargetOptions, NO_ALLOCATION),
    (numba.njit(lambda: None), ("_cache", "compile")),
)
for _owner, _names in _NEEDED:
    if _lacking := [name for name in _names if not hasattr(_owner, name)]:
        raise _unsupported(", ".join(_lacking))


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


def cache_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled._cache = _ForgivingCache(function)


def machine_code(compiled: Any, types: tuple[Any, ...]) -> Any:
    return compiled.compile(types)


def array_data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """In an intrinsic: the pointer to an array's first element."""
    return context.make_array(array_type)(context, builder, array).data
