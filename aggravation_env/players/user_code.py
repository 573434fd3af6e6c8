"""Call a user's code on a batch of positions, and check what comes back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.checks import USER_FAULTS, raised, shown
from ..states import States
from .base import PlayerError

_RULED_OUT = -1e4  # and below: what people give an action to rule it out


def position_text(states: States, row: int) -> str:
    """Code that makes the position again."""
    return repr(states.game(row, 0) if states.roll[row] else states[row])


def answer_of(name: str, function: Callable[[States], Any], states: States, advice: str = "") -> np.ndarray:
    """The function's answer as an array. If it raises, the error names a position only if that alone makes it raise."""
    answer = attempt(function, states)
    if isinstance(answer, np.ndarray):
        return answer
    error, asked = answer, len(states)
    if isinstance(error, SystemExit):
        raise PlayerError(f"{name} {raised(error)} when it was asked for an answer. Make it return one.") from error
    while len(states) > 1:
        for half in (states[: len(states) // 2], states[len(states) // 2 :]):
            # An error of another type comes from the smaller batch, not from a position.
            if type(outcome := attempt(function, half)) is type(error):
                answer, states = outcome, half
                break
        else:
            where = f"on a batch of {asked:,} positions, and no single one is the cause"
            raise PlayerError(f"{name} raised {error!r} {where}.{advice}") from error
    assert isinstance(answer, Exception)
    raise PlayerError(f"{name} raised {answer!r} at {position_text(states, 0)}{advice}") from answer


def attempt(function: Callable[[States], Any], states: States) -> np.ndarray | BaseException:
    try:
        answer = function(states)
        # A torch tensor may have a gradient, lie on a GPU, or be of a type that NumPy lacks.
        if hasattr(answer, "detach"):
            answer = answer.detach().cpu()
            answer = answer.float() if answer.is_floating_point() and answer.element_size() < 4 else answer
        return np.asarray(answer)
    except MemoryError:  # the machine's fault, and asking again would not help
        raise
    except USER_FAULTS as error:
        return error


def checked_actions(name: str, actions: np.ndarray, states: States, advice: str = "") -> np.ndarray:
    if actions.shape != (len(states),) or actions.dtype.kind not in "iu":
        raise PlayerError(
            f"{name} must return {len(states)} integer actions, one for each row, but returned "
            f"{shown(actions)} at {position_text(states, 0)}"
        )
    masks = states.action_masks()
    legal = (masks.view(bool) & (actions[:, None] == np.arange(masks.shape[1]))).any(axis=1)
    if not legal.all():
        row = int(legal.argmin())
        raise PlayerError(
            f"{name} chose the illegal action {actions[row]}; the mask allows "
            f"{np.flatnonzero(masks[row]).tolist()} at {position_text(states, row)}{advice}"
        )
    return actions.astype(np.int64)


def masked_scores(name: str, scores: np.ndarray, states: States, advice: str = "") -> np.ndarray:
    """A user's scores [n, actions] with minus infinity for illegal actions, if a legal one can be told to be best."""
    masked = np.where(states.action_masks().view(bool), scores, -np.inf)
    best = masked.max(axis=1)
    usable = np.isfinite(best)
    low = np.flatnonzero(best <= _RULED_OUT)
    usable[low] &= (scores[low] != scores[low, :1]).any(axis=1)
    if not usable.all():
        row = int(usable.argmin())
        fault = "ruled out every legal action" if best[row] < 0 else f"gave a legal action the score {best[row]}"
        raise PlayerError(f"{name} {fault} at {position_text(states, row)}{advice}")
    return masked


def checked_numbers(name: str, numbers: np.ndarray, states: States, columns: int, column_word: str) -> np.ndarray:
    """`numbers`, if they have a row for each position and a column for each side or action."""
    if numbers.shape != (len(states), columns) or numbers.dtype.kind not in "biuf":
        raise PlayerError(
            f"{name} must return numbers of shape {(len(states), columns)}, one for each position and "
            f"{column_word}, but returned {numbers.dtype} {numbers.shape}."
        )
    return numbers


def require_rows(name: str, good: np.ndarray, states: States, fault: str) -> None:
    if not good.all():
        raise PlayerError(f"{name} returned {fault} at {position_text(states, int(good.all(axis=1).argmin()))}")
