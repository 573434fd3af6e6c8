"""Players as text: several in one flag or config value, and a name that is safe to print."""

from __future__ import annotations

import os


def _exists(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))  # not the game's own, since help must not wait for its import


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a name cannot drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def split_players(text: str, separator: str) -> list[str]:
    """A path that exists is left whole."""
    return [text] if _exists(text) else [part.strip() for part in text.split(separator)]


def split_weight(text: str) -> tuple[str, str | None]:
    """The player and the weight in "expert=3", or no weight."""
    player, _, weight = text.rpartition("=")
    has_weight = player and weight.strip().removeprefix("-").replace(".", "", 1).isdecimal() and not _exists(text)
    return (player.strip(), weight) if has_weight else (text, None)
