"""Games under way as plain arrays, dice included: what `state_dict` gives and `load_state_dict` takes.

They are stored field by field, so the record in memory is free to change. A field that a stored run lacks,
because it was added later, is zero.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .common.checks import InputError, known_keys, shown
from .engine.layout import GAME
from .positions import checked_positions
from .rules import Rules

_STORED_AS = {name: name for name in GAME.names or ()} | {"chooser": "driver"}
_REQUIRED = ("key", "choices", "rolled", "turns", "marbles", "player", "roll")
_FROM_THE_POSITION = ("marbles", "player", "roll", "owner", "legal", "winner", "chosen")


def saved(games: np.ndarray) -> dict[str, np.ndarray]:
    return {stored: games[name].copy() for name, stored in _STORED_AS.items()}


def restored(rules: Rules, size: int, arrays: Mapping[str, Any]) -> np.ndarray:
    """`size` GAME records, whose positions are checked."""
    if not isinstance(arrays, Mapping) or not all(name in arrays for name in _REQUIRED):
        raise InputError(f"Saved games must be a dict of arrays as state_dict() returns it, not {shown(arrays)}.")
    known_keys("array of saved games", arrays, _STORED_AS.values())
    games = np.zeros(size, GAME)
    for name, stored in _STORED_AS.items():
        field = games[name]
        array = np.asarray(arrays.get(stored, field))
        if array.shape != field.shape or not np.can_cast(array.dtype, field.dtype):
            raise InputError(
                f"The saved array {stored!r} must be {field.dtype} {field.shape}, not {array.dtype} {array.shape}. "
                "Load it into as many games as were saved."
            )
        field[:] = array
    marbles = games["marbles"][:, : rules.players, : rules.marbles]
    if np.count_nonzero(marbles) != np.count_nonzero(games["marbles"]):
        raise InputError(f"The saved games have more marbles than {rules!r}. Load them under their own rules.")
    positions = checked_positions(rules, marbles, games["player"], games["roll"])
    for name in _FROM_THE_POSITION:
        games[name] = positions[name]
    return games


def require_all(fits: np.ndarray) -> None:
    if not fits.all():
        raise InputError(
            f"Saved game {fits.argmin()} does not fit here. Load it with the options that it was saved with."
        )
