"""Unpickled objects that own their memory.

Under protocol 5, which Ray uses, an unpickled array is a view of a buffer that is read-only or shared with other
copies. A kernel refuses the first kind, and would write into the second.
"""

from __future__ import annotations

import copy
from typing import Any

import gymnasium
import numpy as np


def owned(value: Any) -> Any:
    """`value`, with a copy in place of each borrowed array in it. Other objects see to their own."""
    if isinstance(value, np.ndarray):
        return value if value.flags.owndata else value.copy()
    if isinstance(value, gymnasium.Space | np.random.Generator):
        return copy.deepcopy(value)
    if type(value) is dict:
        return {key: owned(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(owned, value))
    return value


class OwnsArrays:
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(owned(state))
