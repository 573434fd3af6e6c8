"""Checks on what users pass in. Each error names the cause and the fix."""

from __future__ import annotations

import difflib
import math
import numbers
import operator
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

MAX_BATCH = 10_000_000


class IllegalMoveError(ValueError):
    """A move, pass or action that the rules do not allow now. The game is unchanged."""


def shown(value: object) -> str:
    """A repr short enough for an error message, however large the value."""
    return reprlib.repr(value)


def nearest(word: object, choices: Iterable[str]) -> str:
    """The end of a refusal: the nearest right word, then all of them."""
    known = list(choices)
    close = difflib.get_close_matches(str(word).lower()[:100], known, n=1)
    return (f"Did you mean {close[0]!r}? " if close else "") + f"Choose from: {', '.join(known)}."


def one_of(name: str, value: object, choices: Iterable[str]) -> str:
    known = list(choices)
    if isinstance(value, str) and value.strip().lower() in known:
        return value.strip().lower()
    raise ValueError(f"Unknown {name} {shown(value)}. {nearest(value, known)}")


def known_keys(name: str, given: Mapping[str, Any], choices: Iterable[str]) -> None:
    known = list(choices)
    for key in given:
        if key not in known:
            raise ValueError(f"Unknown {name} {shown(key)}. {nearest(key, known)}")


def whole_number(name: str, value: Any, low: int, high: int | None = None) -> int:
    """`value` as an int within bounds. NumPy integers and 0-d arrays pass; bools and floats do not."""
    try:
        number = None if isinstance(value, bool | np.bool_) else operator.index(value)
    except TypeError:
        number = None
    if number is None or number < low or (high is not None and number > high):
        bounds = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {shown(value)}.")
    return number


def finite_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {shown(value)}.")
    return float(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be true or false, not {shown(value)}.")
    return bool(value)


def action_array(actions: Any, size: int, count: int) -> np.ndarray:
    """`size` actions below `count`, in the one layout that the kernels take."""
    try:
        array = np.asarray(actions)
    except ValueError:
        array = np.empty(0, object)
    mixed_bools = isinstance(actions, list | tuple) and not {bool, np.bool_}.isdisjoint(map(type, actions))
    if array.dtype.kind not in "iu" or mixed_bools:
        raise ValueError(f"Actions must be integers, not {shown(actions)}.")
    if array.shape != (size,):
        raise ValueError(f"Actions must have shape ({size},), one for each game, not {array.shape}.")
    checked = array.astype(np.int64)
    if checked.view(np.uint64).max() >= count:  # negative numbers wrap to large ones
        game = int(np.argmax(checked.view(np.uint64) >= count))
        raise ValueError(f"Actions must be from 0 to {count - 1}, but game {game} got {array[game]}.")
    return checked
