"""Large output arrays, without asking the system for fresh memory at every step."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

_LARGE = 1 << 20  # floats; the allocator reuses smaller blocks by itself
_KEPT = 2  # a caller usually still holds the last array while it asks for the next


class Buffers:
    """Fresh pages cost more than filling them, so memory is used again once nothing refers to it."""

    def __init__(self) -> None:
        self._owners: list[np.ndarray] = []

    def floats(self, rows: int, columns: int) -> np.ndarray:
        if rows * columns < _LARGE:
            return np.empty((rows, columns), np.float32)
        # Every view, however it was derived, refers to the owner. One without views has the count of a new one.
        counts = [sys.getrefcount(owner) for owner in [*self._owners, np.empty(0)]]
        for owner, count in zip(self._owners, counts, strict=False):
            if count == counts[-1] + 1 and owner.shape == (rows, columns):  # the one more is from `_owners`
                return owner.view()
        self._owners = [np.empty((rows, columns), np.float32), *self._owners][:_KEPT]
        return self._owners[0].view()

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, ()
