"""Tables that take a kernel long to work out are kept beside its compiled code."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..common.checks import InputError
from ..common.tensor_file import TABLE, read_tensor_file, write_tensor_file
from ..rules import Rules


def cached_table(kernel: Any, rules: Rules, work_out: Callable[[], np.ndarray]) -> np.ndarray:
    """What `work_out` gives. It must depend only on `rules` and on the code that the kernel's module can reach."""
    if kernel.stats.cache_path is None:
        return work_out()
    # A kernel's name ends with a digest of that code.
    about = {"kernel": kernel.__qualname__, "rules": repr(rules)}
    digest = hashlib.sha256(repr(rules).encode()).hexdigest()[:12]
    path = Path(kernel.stats.cache_path, f"{kernel.__qualname__}-{digest}.table")
    with contextlib.suppress(OSError, InputError):
        stored = read_tensor_file(path, TABLE)
        if stored.intact and stored.about == about:
            return stored.tensors["table"]
    table = work_out()
    with contextlib.suppress(OSError):
        write_tensor_file(path, TABLE, about, {"table": table})
    return table
