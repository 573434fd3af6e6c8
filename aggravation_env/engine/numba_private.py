"""What happens around the compilation of a kernel.

A kernel's machine code on disk, in place of Numba's own files.

Numba runs whatever those hold, damaged or not. It also numbers them in an index, so two kinds of processor that share
a folder can get each other's code. Here a file is named for all that its code depends on, and begins with a checksum.

Every name of Numba's that it does not promise to keep. A version without one is refused, with the fix.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba

from ..util.files import write_atomically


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


_CHECKSUM_BYTES = hashlib.sha256().digest_size


class CachedCode:
    """Numba's `key` holds the arguments' types and the processor. A kernel's own name holds a digest of its source."""

    def __init__(self, folder: str, kernel: Callable[..., Any], dumps: Callable[[Any], bytes]) -> None:
        self._folder, self._name, self._dumps = folder, kernel.__name__, dumps
        versions = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), numba.__version__, llvmlite.__version__
        self._about = kernel.__module__, kernel.__qualname__, kernel.__code__.co_firstlineno, *versions

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((self._about, key)).encode()).hexdigest()[:24]
        return Path(self._folder, f"{self._name}-{digest}.nbc")

    def load(self, key: Any) -> Any:
        """None if the file is damaged, or is another's. Raises `OSError` if it cannot be read."""
        path = self._path(key)
        stored = path.read_bytes()
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return pickle.loads(code) if checksum == _checksum(path, code) else None

    def save(self, key: Any, compiled: Any) -> None:
        path, code = self._path(key), self._dumps(compiled)
        write_atomically(path, _checksum(path, code) + code)


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _unsupported(missing: object) -> ImportError:
    return ImportError(
        f"aggravation-env cannot use numba {numba.__version__}, which has changed a part that it relies on "
        f"({missing}). Upgrade aggravation-env, or install a version that works: pip install 'numba==0.68.*'"
    )


try:
    from numba.core.caching import FunctionCache
    from numba.core.cgutils import alloca_once_value, for_range
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler
    from numba.core.cpu import CPUContext, CPUTargetOptions
    from numba.core.dispatcher import Dispatcher
    from numba.core.serialize import dumps
except ImportError as error:
    raise _unsupported(error) from error

stack_variable = alloca_once_value
__all__ = [
    "NO_ALLOCATION",
    "HelperCompiler",
    "KernelCompiler",
    "array_data",
    "cache_on_disk",
    "for_range",
    "machine_code",
    "stack_variable",
]

NO_ALLOCATION = {"_nrt": False, "no_cfunc_wrapper": True}  # options of the compiler
_NEEDED = (
    (FunctionCache, ("load_overload", "_load_overload", "save_overload", "cache_path")),
    (JITCodeLibrary, ("_optimize_final_module", "_finalize_final_module", "_ensure_finalized")),
    (Compiler, ("compile_extra", "define_pipelines")),
    (CPUContext, ("make_array",)),
    (CPUTargetOptions, NO_ALLOCATION),
    (Dispatcher, ("compile", "stats")),
)
for _owner, _names in _NEEDED:
    if _lacking := [name for name in _names if not hasattr(_owner, name)]:
        raise _unsupported(", ".join(_lacking))

# The compiler's passes for what the engine never writes: array expressions, inner functions, `with` and literals.
_UNUSED_PASSES = (
    "NopythonRewrites",
    "InlineClosureLikes",
    "MakeFunctionToJitFunction",
    "WithLifting",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
)


class _ForgivingCache(FunctionCache):
    """A damaged cache file or a full disk costs a compilation, not the run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        if not hasattr(self, "_cache_file"):  # only instances have it
            raise _unsupported("_cache_file")
        self._cache_file: Any = CachedCode(self.cache_path, function, dumps)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):
            # Numba would first load its whole library and its allocator. Kernels need neither to run.
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


class _ShortCompiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [each for each in pipeline.passes if each[0].__name__ not in _UNUSED_PASSES]
            pipeline.finalize()
        return pipelines


class KernelCompiler(_ShortCompiler):
    def compile_extra(self, function: Any) -> Any:
        with compiling():
            return super().compile_extra(function)


class _LinkOnlyLibrary(JITCodeLibrary):
    """LLVM code that is only linked into kernels. Those are optimized whole, and only they become machine code."""

    codegen = types.SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


_compiled_helpers: dict[Any, Any] = {}


class HelperCompiler(_ShortCompiler):
    """For functions that only compiled code calls."""

    def __init__(self, typing_context: Any, target_context: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing_context, target_context, _LinkOnlyLibrary(target_context.codegen(), "helper"), *rest)

    def compile_extra(self, function: Any) -> Any:
        # Numba asks again for each kind of caller, though the helper's own options are all that count.
        key = function, self.state.args
        if key not in _compiled_helpers:
            _compiled_helpers[key] = super().compile_extra(function)._replace(metadata=None)
        return _compiled_helpers[key]


def cache_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    if not hasattr(compiled, "_cache"):  # only instances have it
        raise _unsupported("_cache")
    with contextlib.suppress(RuntimeError, OSError):  # no folder is writable: compile in each process
        compiled._cache = _ForgivingCache(function)


def machine_code(compiled: Any, types: tuple[Any, ...]) -> Any:
    return compiled.compile(types)


def array_data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """In an intrinsic: the pointer to an array's first element."""
    return context.make_array(array_type)(context, builder, array).data
