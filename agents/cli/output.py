"""Printing results. Names are always printed as text, never as markup or control codes."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from ..text import opponents_label, printable

RATE_COLUMNS = "games", "win rate (95%)", "luck-adjusted (95%)"


def only_results_on_stdout() -> contextlib.AbstractContextManager[Any]:
    """Whatever a user's agent or a library prints goes to stderr."""
    return contextlib.redirect_stdout(sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that are never wrapped or cut, so that they survive a pipe and a paste."""
    cells = [[printable(str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]  # a Chinese character takes two
    for row in [cells[0], ["-" * width for width in widths], *cells[1:]]:
        first, *rest = [(cell, " " * (width - cell_len(cell))) for cell, width in zip(row, widths, strict=True)]
        print("  ".join(["".join(first), *(padding + cell for cell, padding in rest)]).rstrip())


def print_notes_in(settings: Iterable[dict[str, Any]]) -> None:
    """Each note in players' `settings`, once."""
    for line in dict.fromkeys(f"Note on {one['name']}: {note}" for one in settings for note in one.get("notes", ())):
        print(printable(line))


def print_notes(players: Iterable[Any], in_results: Iterable[dict[str, Any]] = ()) -> None:
    """The notes on loaded players, any more in the settings `in_results`, and which players sample."""
    players = list(players)
    print_notes_in([*(player.settings for player in players), *in_results])
    if sampling := [member.name for player in players for member in player.members if member.sample]:
        print(printable(f"These players sample their moves: {', '.join(dict.fromkeys(sampling))}."))


def rate(value: float | None, interval: Sequence[float] | None) -> str:
    """Such as "33.4% (32.5 to 34.2)". A narrow interval gets one more digit."""
    if value is None:
        return "-"
    if not interval:
        return f"{value:.1%}"
    digits = 1 if interval[1] - interval[0] > 0.004 else 2
    return f"{value:.{digits}%} ({100 * interval[0]:.{digits}f} to {100 * interval[1]:.{digits}f})"


def points(difference: float, interval: Sequence[float]) -> str:
    """A difference between two rates, such as "+0.42 points (95%: +0.15 to +0.69)"."""
    return f"{100 * difference:+.2f} points (95%: {100 * interval[0]:+.2f} to {100 * interval[1]:+.2f})"


def rate_cells(result: dict[str, Any]) -> list[str]:
    """A match's cells under `RATE_COLUMNS`."""
    adjusted = rate(result["adjusted_win_rate"], result["adjusted_interval"])
    return [f"{result['games']:,}", rate(result["win_rate"], result["interval"]), adjusted]


def luck_estimate(name: str | None) -> str:
    return f"Luck estimate: {printable(name or 'none')}."


def print_legend(result: dict[str, Any]) -> None:
    print(f"An equal share is {result['equal_share']:.1%}.", luck_estimate(result["luck"]))


def print_win_rates(results: Sequence[dict[str, Any]]) -> None:
    """A row for each match, from its result as JSON has it."""
    gains = [result["plain_games_per_game"] for result in results]
    rows = (
        [opponents_label(result), *rate_cells(result), f"{gain:.1f}" if gain else "-"]
        for result, gain in zip(results, gains, strict=True)
    )
    print_table(["against", *RATE_COLUMNS, "efficiency"], rows)
    print_legend(results[0])
    if any(gains):
        print("Efficiency is how many independent, unadjusted games one of these is worth.")
