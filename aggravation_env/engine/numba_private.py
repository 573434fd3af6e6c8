"""Every use of a name that Numba does not promise to keep. They save time, and none is needed to play.

They shorten compilation, keep machine code on disk, and make a call cheaper. If a name is gone or no longer works,
a warning is logged and plain `numba.njit` does that part of the work.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import importlib
import logging
import pickle
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba

from ..util.files import write_atomically

# Kernels allocate nothing, so they need no reference counts, and C never calls them.
_LEAN = {"_nrt": False, "no_cfunc_wrapper": True}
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
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_compiled_helpers: dict[Any, Any] = {}


def cache_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    """Keep a kernel's machine code on disk. Where that fails, each process compiles the kernel anew."""
    try:
        _replace(compiled, "_cache", _Cache(function))
    except (RuntimeError, OSError):  # no folder is writable
        pass
    except Exception as error:
        _warn(repr(error))


def cache_folder(compiled: Any) -> Path | None:
    """Where a kernel's machine code is kept, or None if it is not."""
    cache = getattr(compiled, "_cache", None)
    return cache.folder if isinstance(cache, _Cache) else None


def machine_code(compiled: Any, *examples: Any) -> Any:
    """A kernel for arguments of exactly the types of `examples`. Passing others can crash the process.

    Calling it skips Numba's search for the right version, which takes longer than a roll does.
    """
    try:
        found = compiled.compile(tuple(map(numba.typeof, examples)))
    except Exception:  # if the fault is the kernel's own, calling it raises that again
        return compiled
    return found if callable(found) else compiled


@functools.cache
def _warn(problem: str) -> None:
    logging.getLogger(__name__).warning(
        f"aggravation-env is slower with numba {numba.__version__}, which has changed a private part: {problem}. "
        "Upgrade aggravation-env, or pip install 'numba==0.68.*'"
    )


def _private(module: str, name: str, *attributes: str) -> Any:
    """`numba.core.<module>.<name>`, or `object` if that is gone or lacks one of `attributes`."""
    try:
        found = getattr(importlib.import_module(f"numba.core.{module}"), name)
        for attribute in attributes:
            getattr(found, attribute)
    except (ImportError, AttributeError) as error:
        _warn(repr(error))
        return object
    return found


def _replace(owner: Any, name: str, value: Any) -> None:
    getattr(owner, name)  # under another name, Numba would go on using its own
    setattr(owner, name, value)


_Compiler: Any = _private("compiler", "Compiler", "compile_extra", "define_pipelines")
_Library: Any = _private("codegen", "JITCodeLibrary", "_optimize_final_module", "_finalize_final_module")
_FunctionCache: Any = _private("caching", "FunctionCache", "load_overload", "save_overload")
_dumps = _private("serialize", "dumps")
_OPTIONS = _LEAN if _private("cpu", "CPUTargetOptions", *_LEAN) is not object else {}


class _CheckedFiles:
    """One kernel's machine code on disk, in place of Numba's own files.

    Numba runs whatever those hold, damaged or not. It also numbers them in an index, so two kinds of processor that
    share a folder can get each other's code. Here a file is named for all that its code depends on, and begins with a
    checksum. Numba's `key` holds the arguments' types and the processor, and the kernel's name a digest of its source.
    """

    def __init__(self, folder: Path, kernel: Callable[..., Any]) -> None:
        self._folder, self._name = folder, kernel.__name__
        versions = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), numba.__version__, llvmlite.__version__
        self._about = kernel.__module__, kernel.__qualname__, kernel.__code__.co_firstlineno, _OPTIONS, *versions

    def load(self, key: Any) -> Any:
        """The code, or None if its file is missing, damaged or another kernel's."""
        path = self._path(key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return pickle.loads(code) if checksum == _checksum(path, code) else None

    def save(self, key: Any, compiled: Any) -> None:
        path, code = self._path(key), _dumps(compiled)
        write_atomically(path, _checksum(path, code) + code)

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((self._about, key)).encode()).hexdigest()[:24]
        return self._folder / f"{self._name}-{digest}.nbc"


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


class _Cache(_FunctionCache):
    """Numba's cache on checked files. Any failure costs a compilation, and not the run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.folder = Path(self.cache_path)
        _replace(self, "_cache_file", _CheckedFiles(self.folder, function))

    def load_overload(self, *arguments: Any, **options: Any) -> Any:
        try:
            # `load_overload` first loads Numba's whole library and its allocator. Lean kernels need neither.
            load = self._load_overload if _OPTIONS else super().load_overload
            return load(*arguments, **options)
        except Exception as error:
            return _warn(repr(error))

    def save_overload(self, *arguments: Any, **options: Any) -> None:
        try:
            super().save_overload(*arguments, **options)
        except OSError:  # a full disk
            pass
        except Exception as error:
            _warn(repr(error))


class _ShortCompiler(_Compiler):
    """Numba's compiler without the unused passes. After its first failure, Numba's own does all the work."""

    has_failed = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._plain_compiler = functools.partial(_Compiler, *arguments, **options)

    def compile_extra(self, *arguments: Any, **options: Any) -> Any:
        if _ShortCompiler.has_failed:
            return self._plain_compiler().compile_extra(*arguments, **options)
        try:
            return self._compile_quickly(*arguments, **options)
        except Exception as error:
            _ShortCompiler.has_failed, problem = True, repr(error)
        compiled = self.compile_extra(*arguments, **options)  # raises again if the fault is in our own code
        _warn(problem)
        return compiled

    def _compile_quickly(self, function: Any) -> Any:
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [each for each in pipeline.passes if each[0].__name__ not in _UNUSED_PASSES]
            pipeline.finalize()
        return pipelines


class _KernelCompiler(_ShortCompiler):
    def _compile_quickly(self, function: Any) -> Any:
        _announce_compiling()
        collecting = gc.isenabled()
        gc.disable()  # the compiler makes a million objects, and searching them for cycles slows it
        try:
            return super()._compile_quickly(function)
        finally:
            if collecting:
                gc.enable()


@functools.cache
def _announce_compiling() -> None:
    """Tell a person at a terminal why they wait, once in a process."""
    with contextlib.suppress(AttributeError, OSError, ValueError):  # stderr may be missing or closed
        if sys.stderr.isatty():
            print("Compiling aggravation-env's engine for its first use. This takes some seconds.", file=sys.stderr)


class _HelperCompiler(_ShortCompiler):
    def _compile_quickly(self, function: Any) -> Any:
        # Numba asks again for each kind of caller, though the helper's own options are all that count.
        key = function, self.state.args
        if key not in _compiled_helpers:
            self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), "helper")
            _compiled_helpers[key] = super()._compile_quickly(function)._replace(metadata=None)
        return _compiled_helpers[key]


class _LinkOnlyLibrary(_Library):
    """A helper's LLVM code, which is only linked into kernels. Those are optimized whole, and become machine code."""

    codegen = types.SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        _replace(self, "_finalized", True)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


# What `jit.py` adds to the public options of `numba.njit`.
KERNEL_OPTIONS: dict[str, Any] = _OPTIONS | ({} if _Compiler is object else {"pipeline_class": _KernelCompiler})
HELPER_OPTIONS: dict[str, Any] = _OPTIONS | ({} if _Compiler is object else {"pipeline_class": _HelperCompiler})
