"""Printing results. Names are always printed as text, never as markup or control codes."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from ..text import printable


def only_results_on_stdout() -> contextlib.AbstractContextManager[Any]:
    """Whatever a user's agent or a library prints goes to stderr."""
    return contextlib.redirect_stdout(sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that are never wrapped or cut, so that they survive a pipe and a paste."""
    cells = [[printable(str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in [cells[0], ["-" * width for width in widths], *cells[1:]]:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip())


def print_notes_in(settings: Iterable[dict[str, Any]]) -> None:
    """From players' `settings`, as results hold them."""
    for line in dict.fromkeys(f"Note on {one['name']}: {note}" for one in settings for note in one.get("notes", ())):
        print(printable(line))


def print_notes(players: Iterable[Any]) -> None:
    players = list(players)
    print_notes_in(player.settings for player in players)
    if sampling := [member.name for player in players for member in player.members if member.sample]:
        print(printable(f"These players sample their moves: {', '.join(dict.fromkeys(sampling))}."))


def rate(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None:
        return "-"
    if not interval:
        return f"{value:.1%}"
    digits = 1 if interval[1] - interval[0] > 0.004 else 2
    return f"{value:.{digits}%} ({100 * interval[0]:.{digits}f} to {100 * interval[1]:.{digits}f})"


def score(value: float, interval: Sequence[float] | None = None) -> str:
    """An exact score has no interval to show."""
    if not interval or interval[0] == interval[1]:
        return f"{value:z.3f}"
    return f"{value:z.3f} ({interval[0]:z.3f} to {interval[1]:z.3f})"


def opponents_label(names: Sequence[str], player: str) -> str:
    others = set(names) - {player} or {player}
    return others.pop() if len(others) == 1 and names[0] == names[-1] else "+".join(names)


def print_legend(result: dict[str, Any]) -> None:
    print(f"An equal share is {result['equal_share']:.1%}. Luck estimate: {printable(result['luck'] or 'none')}.")


def print_win_rates(results: Sequence[dict[str, Any]]) -> None:
    print_table(
        ["against", "games", "win rate (95%)", "luck-adjusted (95%)", "efficiency"],
        (
            [
                opponents_label(result["opponents"], result["player"]),
                f"{result['games']:,}",
                rate(result["win_rate"], result["interval"]),
                rate(result["adjusted_win_rate"], result["adjusted_interval"]),
                f"{result['plain_games_per_game']:.1f}" if result["plain_games_per_game"] else "-",
            ]
            for result in results
        ),
    )
    print_legend(results[0])
    if any(result["plain_games_per_game"] for result in results):
        print("Efficiency is how many independent, unadjusted games one of these is worth.")
