"""A kernel's machine code on disk, in place of Numba's own files.

Numba runs whatever those hold, damaged or not. It also numbers them in an index, so two kinds of processor that share
a folder can get each other's code. Here a file is named for all that its code depends on, and begins with a checksum.
"""

from __future__ import annotations

import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba

from ..common.files import write_atomically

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
