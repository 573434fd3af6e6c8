"""Words with a built-in meaning that are also the name of a user's file or run."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

from .checkpoint import BEST, LATEST, runs_of_sweep

# Programs for the first release could load a run by these names, which were not yet taken. They still can.
_LATER_PLAYERS = ("race", "champion-v2")


def _clashing(word: str) -> str | None:
    """What of that name could be a player: a "file", a "folder", or nothing."""
    if os.path.isfile(word):
        return "file"
    is_run = any(os.path.isfile(os.path.join(word, name)) for name in (BEST, LATEST))
    return "folder" if is_run or runs_of_sweep(Path(word)) else None


def yields_to_path(word: str) -> bool:
    """Whether a built-in player's name stands for the user's file or run here."""
    return word.strip().lower() in _LATER_PLAYERS and _clashing(word) is not None


def warn_if_yielding(word: str) -> None:
    if yields_to_path(word):
        warnings.warn(
            f"{word} means the {_clashing(word)} of that name here, and not the built-in player. Rename it to get "
            f"that player, or write ./{word} to be rid of this warning.",
            stacklevel=2,
        )


def warn_if_hidden(word: str, meaning: str) -> None:
    """For a word that is taken in its built-in `meaning`, although a run or a file may have the same name."""
    if kind := _clashing(word):
        warnings.warn(
            f"{word} means {meaning} here, and not the {kind} of that name. For that, write ./{word}", stacklevel=2
        )
