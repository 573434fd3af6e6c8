"""Gymnasium's modes of autoreset, also where Gymnasium 1.0 has no name for them."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

import gymnasium

from ..common.checks import one_of

if TYPE_CHECKING or hasattr(gymnasium.vector, "AutoresetMode"):
    from gymnasium.vector import AutoresetMode
else:

    class AutoresetMode(enum.Enum):
        NEXT_STEP, SAME_STEP, DISABLED = "NextStep", "SameStep", "Disabled"


__all__ = ["AutoresetMode", "mode_named"]

_MODES = {mode.name.lower(): mode for mode in AutoresetMode}


def mode_named(mode: AutoresetMode | str) -> AutoresetMode:
    for name, known in _MODES.items():
        if mode in (known, known.value, name.replace("_", "-")):
            return known
    return _MODES[one_of("autoreset_mode", mode, _MODES)]
