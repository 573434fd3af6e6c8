"""Players as text: several in one flag or config value, and a name that is safe to print.

Tables as CSV.
"""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Mapping, Sequence
from typing import Any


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


_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # spreadsheets in East Asia take the full-width ones too


def to_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return _line(columns) + "".join(_line([row.get(column) for column in columns]) for row in rows)


def _line(cells: list[Any]) -> str:
    """`csv` quotes only the line breaks that its own lines end with. By default that is both kinds."""
    csv.writer(text := io.StringIO()).writerow(map(_as_text, cells))
    return text.getvalue().removesuffix("\r\n") + "\n"


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    risky = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_SIGNS) or cell.startswith(("\t", "\r", "\n")))
    return f"'{cell}" if risky else cell
