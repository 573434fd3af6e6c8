"""Tables as CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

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
