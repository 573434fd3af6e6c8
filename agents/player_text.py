"""Several players in one piece of text, as flags and configs take them. A path that exists is always left whole."""

from __future__ import annotations

import os


def _exists(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))  # not the game's own, since help must not wait for its import


def split_players(text: str, separator: str) -> list[str]:
    return [text] if _exists(text) else [part.strip() for part in text.split(separator)]


def split_weight(text: str) -> tuple[str, str | None]:
    """The player and the weight in "expert=3", or no weight."""
    player, _, weight = text.rpartition("=")
    has_weight = player and weight.strip().removeprefix("-").replace(".", "", 1).isdecimal() and not _exists(text)
    return (player.strip(), weight) if has_weight else (text, None)
