"""Checks on what users pass in. Each error names the cause and the fix."""

from __future__ import annotations

import contextlib
import difflib
import math
import numbers
import operator
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

MAX_BATCH = 10_000_000
# What a user's code can fail with. Left alone, its sys.exit() would end a command as if all had gone well.
USER_FAULTS = (Exception, SystemExit)


class InputError(ValueError):
    """An argument, a setting or a file that cannot be used. The message names the cause and the fix.

    Any other `ValueError` that comes out of this package is a fault in the package.
    """


class IllegalMoveError(InputError):
    """A move, pass or action that the rules do not allow now. The game is unchanged."""


def shown(value: object) -> str:
    """A repr short enough for an error message, however large the value."""
    return reprlib.repr(value)


def listed(given: Any) -> list[Any]:
    """An argument that is one thing, or a list or a tuple of them, as a list."""
    return list(given) if isinstance(given, list | tuple) else [given]


def raised(error: BaseException) -> str:
    """What a user's code did, to follow its name in a message."""
    if isinstance(error, SystemExit):
        return f"called sys.exit({'' if error.code is None else shown(error.code)})"
    return f"raised {error!r}"


@contextlib.contextmanager
def blamed(explain: Callable[[BaseException], Exception]) -> Iterator[None]:
    """Around a user's or another library's code: raise `explain(error)` for whatever that fails with."""
    try:
        yield
    except MemoryError:  # the machine's fault
        raise
    except USER_FAULTS as error:
        raise explain(error) from error


def nearest(word: object, choices: Iterable[str]) -> str:
    """The end of a refusal: the nearest right word, then all of them."""
    known = list(choices)
    close = difflib.get_close_matches(str(word).lower()[:100], known, n=1)
    return (f"Did you mean {close[0]!r}? " if close else "") + f"Choose from: {', '.join(known)}."


def one_of(name: str, value: object, choices: Iterable[str]) -> str:
    known = list(choices)
    if isinstance(value, str) and value.strip().lower() in known:
        return value.strip().lower()
    raise InputError(f"Unknown {name} {shown(value)}. {nearest(value, known)}")


def known_keys(name: str, given: Mapping[str, Any], choices: Iterable[str]) -> None:
    known = list(choices)
    for key in given:
        if key not in known:
            raise InputError(f"Unknown {name} {shown(key)}. {nearest(key, known)}")


def whole_number(name: str, value: Any, low: int, high: int | None = None) -> int:
    """`value` as an int within bounds. NumPy integers and 0-d arrays pass; bools and floats do not."""
    if not _is_whole(value, low, math.inf if high is None else high):
        bounds = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be a whole number {bounds}, not {shown(value)}.")
    return operator.index(value)


def finite_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {shown(value)}.")
    return float(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, not {shown(value)}.")
    return bool(value)


def whole_numbers(name: str, values: Any, low: int, high: int, row_word: str = "row") -> np.ndarray:
    """`values` as a new int64 array within bounds, in the one layout that kernels take. An error names the row."""
    array = _as_array(name, values)
    if array.dtype.kind in "iu":
        checked = array.astype(np.int64, order="C")
        if low == 0:  # as unsigned numbers, negative ones are the largest, so one pass finds both faults
            fits = not array.size or checked.view(np.uint64).max() <= high
        else:
            fits = not array.size or (low <= int(array.min()) and int(array.max()) <= high)
        if fits:
            return checked
        first = int(np.argmax((array < low) | (array > high)))
    else:
        items = array.ravel().tolist()
        first = next((at for at, item in enumerate(items) if not _is_whole(item, low, high)), -1)
        if first < 0:
            return array.astype(np.int64, order="C")
    found = shown(array.ravel()[first : first + 1].tolist()[0])
    if not array.ndim:
        raise InputError(f"{name} must be a whole number from {low} to {high}, not {found}.")
    row = first // (array.size // len(array))
    raise InputError(f"{name} must be whole numbers from {low} to {high}, but {row_word} {row} has {found}.")


def _as_array(name: str, values: Any) -> np.ndarray:
    try:
        if not isinstance(values, list | tuple):
            return np.asarray(values)
        # NumPy would turn a True among integers into a 1.
        items = np.array(values, object)
        return np.asarray(values) if set(map(type, items.ravel())) <= {int, np.int64} else items
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of whole numbers, not {shown(values)} ({error}).") from None


def _is_whole(value: Any, low: int, high: float) -> bool:
    try:
        return not isinstance(value, bool | np.bool_) and low <= operator.index(value) <= high
    except TypeError:
        return False


def one_for_each(name: str, values: Any, size: int, low: int, high: int) -> np.ndarray:
    """`size` whole numbers within bounds, from as many or from a single one."""
    array = whole_numbers(name, values, low, high)
    if array.shape not in ((), (size,)):
        raise InputError(f"{name} must be one number, or have shape ({size},), one for each row, not {array.shape}.")
    return array if array.ndim else np.full(size, array)


def action_array(actions: Any, size: int, count: int, lowest: int = 0, row_word: str = "game") -> np.ndarray:
    """One action below `count` for each of `size` games."""
    array = whole_numbers("Actions", actions, lowest, count - 1, row_word)
    if array.shape != (size,):
        raise InputError(f"Actions must have shape ({size},), one for each {row_word}, not {array.shape}.")
    return array
