"""Text that comes from users or goes to them: numbers, lists of players, names that are safe to print, and CSV."""

from __future__ import annotations

import csv
import io
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

# 100.000 and 1,024. Not 1.125, which is no whole number, and which a stored config may have as a weight.
GROUPED_NUMBER = re.compile(r"\s*\+?[1-9]\d{0,2}((,\d{3})+|(\.\d{3})*\.\d\d0) ?[km]?\s*", re.IGNORECASE)
_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # spreadsheets in East Asia take the full-width ones too


def split_players(text: str, separator: str) -> list[str]:
    """The players in "expert,racer" or "expert+racer". A path that exists is left whole."""
    return [text] if _exists(text) else [part.strip() for part in text.split(separator)]


def split_weight(text: str) -> tuple[str, str | None]:
    """The player and the weight in "expert=3". The weight is None if there is none."""
    player, _, weight = text.rpartition("=")
    has_weight = player and weight.strip().removeprefix("-").replace(".", "", 1).isdecimal() and not _exists(text)
    return (player.strip(), weight) if has_weight else (text, None)


def _exists(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))  # `--help` must not import the game for its `path_exists`


def by_side(seats: Sequence[Any], player: Any, sides: int) -> list[Any]:
    """The `seats` to a player's left, or just one for each other side if every side is its own partner."""
    first = seats[: sides - 1]
    is_by_side = [player, *seats] == [player, *first] * ((len(seats) + 1) // sides)
    return list(first if is_by_side else seats)


def seats_label(names: Sequence[str], player: str, teams: int | None) -> str:
    """The `names` of the seats to a player's left in short: "a", or "a beside b" with a partner, or else "a+b+c".

    A team that is its own partner gets one name for each other team, as `evaluate` takes them.
    """
    seats = list(enumerate(names, start=1))
    partners = {name for offset, name in seats if teams and not offset % teams}
    rivals = {name for offset, name in seats if not teams or offset % teams}
    if len(rivals) > 1 or len(partners) > 1:
        return "+".join(by_side(names, player, teams) if teams else names)
    return " beside ".join([*rivals, *partners - {player}])


def opponents_label(result: Mapping[str, Any]) -> str:
    """The same for a match, from its result as JSON has it."""
    return seats_label(result["opponents"], result["player"], result["rules"].get("teams"))


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a name cannot drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def to_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """A table with a column for each key that any row has."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return _line(columns) + "".join(_line([row.get(column) for column in columns]) for row in rows)


def _line(cells: list[Any]) -> str:
    # With lineterminator="\n", `csv` would not quote a carriage return in a cell.
    csv.writer(text := io.StringIO()).writerow(map(_as_text, cells))
    return text.getvalue().removesuffix("\r\n") + "\n"


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    risky = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_SIGNS) or cell.startswith(("\t", "\r", "\n")))
    return f"'{cell}" if risky else cell


def as_flags(options: dict[str, Any]) -> str:
    """Options as they are typed in a shell, such as `--players 3 --no-shortcuts`."""
    words = []
    for option, value in options.items():
        flag = option.replace("_", "-")
        words += [f"--{'' if value else 'no-'}{flag}"] if isinstance(value, bool) else [f"--{flag}", str(value)]
    return shlex.join(words)
