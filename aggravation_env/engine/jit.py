"""How functions are compiled and cached.

Compiled code allocates nothing, so it runs without Numba's reference counting. Call each `kernel`
with one set of argument types, since each further set is compiled anew.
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
from llvmlite import ir
from numba.extending import intrinsic, register_jitable

from ..util.checks import InputError
from .numba_private import NO_ALLOCATION, HelperCompiler, KernelCompiler, array_data, cache_on_disk, machine_code

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", **NO_ALLOCATION}
_PROJECT_IMPORT = re.compile(r"^from (\.[\w.]*|aggravation_[\w.]+) import", re.MULTILINE)


def helper(function: F) -> F:
    """Make a function callable from compiled code, where it is inlined."""
    return register_jitable(forceinline=True, pipeline_class=HelperCompiler, **_OPTIONS)(function)


def subroutine(function: F) -> F:
    """A helper too large to be worth inlining: each copy would be compiled again."""
    return register_jitable(pipeline_class=HelperCompiler, **_OPTIONS)(function)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk if it can be."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _Disabled()  # type: ignore[return-value]
    fingerprint = _fingerprint(function.__module__)
    # The cache knows a kernel by its name, which must therefore change with any source that it can reach.
    function.__qualname__ += f"_{fingerprint}"
    compiled: Any = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    if fingerprint:
        cache_on_disk(compiled, function)
    return compiled


class _Disabled:
    """Stands for a kernel while Numba's compiler is switched off. The package still imports."""

    def __call__(self, *_: Any) -> NoReturn:
        raise InputError(
            "aggravation-env cannot play while NUMBA_DISABLE_JIT is set: its engine uses machine integers and "
            "processor instructions that plain Python lacks. Unset NUMBA_DISABLE_JIT."
        )

    compile, stats = __call__, property(__call__)


def for_arguments_like(compiled: Any, *examples: Any) -> Any:
    """A kernel's machine code for arguments of the types of `examples`. Passing others can crash the process.

    Calling it skips Numba's search for the right version, which takes longer than a roll does.
    """
    return machine_code(compiled, tuple(map(numba.typeof, examples)))


@functools.cache
def _source(module_name: str) -> tuple[str, list[str]]:
    """A module's text, and the modules of this project that it imports from."""
    module = sys.modules[module_name]
    text = inspect.getsource(module)
    names = [importlib.util.resolve_name(name, module.__package__) for name in _PROJECT_IMPORT.findall(text)]
    return text, [name for name in names if name in sys.modules]


@functools.cache
def _fingerprint(module_name: str) -> str | None:
    """A digest of a module and of everything that its kernels can reach. None if a source is missing."""
    reached = [module_name]
    try:
        for name in reached:
            reached += [imported for imported in _source(name)[1] if imported not in reached]
    except OSError:
        return None
    texts = [str(numba.config.BOUNDSCHECK), *(_source(name)[0] for name in reached)]  # type: ignore[attr-defined]
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]


@intrinsic
def _count_bits(_context: Any, bits: Any) -> Any:
    return numba.int64(numba.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Ask the processor to bring `array[index]` into its cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = builder.gep(array_data(context, builder, signature.args[0], args[0]), [args[1]])
        address, number = builder.bitcast(element, ir.IntType(8).as_pointer()), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        for_reading, to_keep, as_data = number(0), number(3), number(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, for_reading, to_keep, as_data])
        return context.get_dummy_value()

    return numba.void(array, numba.uint64), generate


# Typed for callers: an intrinsic takes its first argument from the compiler.
prefetch: Callable[[Any, int], None] = _prefetch  # type: ignore[assignment]
count_bits: Callable[[int], int] = _count_bits  # type: ignore[assignment]


@helper
def lowest_bit(bits: int) -> int:
    return count_bits((bits & -bits) - 1)
