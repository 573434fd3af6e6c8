"""Pictures of learning curves, ratings and tables. Names are drawn as they are, and never as mathematics.

Matplotlib is an extra, and slow to import, so only drawing imports it.
"""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import InputError
from aggravation_env.util.files import PathLike, user_path, write_atomically
from aggravation_env.util.imports import require_extra

from .text import opponents_label, printable

_INK = "#0072B2"
_RATING = "rating (random = 0), with its 95% interval"
_CURVE = ("steps", "win_rate", "low", "high")
_SUFFIXES = (".png", ".svg", ".pdf")
_MOST_NUMBERS = 1000  # that are written into a table's cells


def picture_path(given: PathLike | None) -> Path | None:
    """Where a user wants a picture. It is checked before the work that the picture shows."""
    if given is None:
        return None
    require_extra("plot", "A plot", "matplotlib")
    path = user_path(given, "plot")
    if path.suffix.lower() not in _SUFFIXES or path.is_dir() or any(folder.is_file() for folder in path.parents):
        raise InputError(f"A plot cannot be written to {path}. Name a file that ends in {' or '.join(_SUFFIXES)}.")
    return path


def plot_learning_curve(history: Sequence[dict[str, Any]], opponent: str, equal_share: float, path: Path) -> None:
    """One run's win rate over its steps, and beside it the regret if that was measured."""
    steps, rates, low, high = ([row[key] for row in history] for key in _CURVE)
    with_regret = "regret" in history[0]
    figure = _figure(11 if with_regret else 6.5, 4)
    axes = _over_steps(figure.add_subplot(1, 1 + with_regret, 1), f"win rate against {opponent}")
    axes.plot(steps, rates, "o-", color=_INK, markersize=4)
    axes.fill_between(steps, low, high, color=_INK, alpha=0.2, label=f"95% interval, {history[0]['games']:,} games")
    axes.axhline(equal_share, color="gray", linestyle="--", label="equal share")
    _in_percent(axes)
    axes.legend(loc="lower right")
    if with_regret:
        axes = _over_steps(figure.add_subplot(1, 2, 2), "true regret for each decision")
        axes.plot(steps, [max(row["regret"], 1e-9) for row in history], "o-", color=_INK, markersize=4)
        axes.set_yscale("log")
    _save(figure, path)


def plot_merged_curves(rows: Sequence[dict[str, Any]], path: Path) -> None:
    """A sweep's win rates: a line for each combination of settings, with a band where it has several seeds."""
    figure = _figure(7.5, 4.5)
    axes = _over_steps(figure.add_subplot(), "luck-adjusted win rate, with its 95% interval over seeds")
    for settings, group in itertools.groupby(rows, lambda row: row["settings"]):
        curve = list(group)
        label = f"{settings[:60]} against {_tail(curve[0]['opponent'], 30)}, seeds: {curve[0]['seeds']}"
        _add_curve(axes, label, [[row[key] for key in _CURVE] for row in curve])
    _in_percent(axes)
    _save(figure, path)


def plot_curves(points: Sequence[dict[str, Any]], path: Path) -> None:
    """The points of `learning_curve`, as JSON has them: a line for each run and table of opponents."""
    figure, kind = _figure(7.5, 4.5), "adjusted_" if points[0]["luck"] else ""
    axes = _over_steps(figure.add_subplot(), f"{'luck-adjusted ' * bool(kind)}win rate, with its 95% interval")
    for (run, rivals), curve in itertools.groupby(points, lambda point: (point["run"], opponents_label(point))):
        rows = [[point["steps"], point[f"{kind}win_rate"], *point[f"{kind}interval"]] for point in curve]
        _add_curve(axes, f"{_tail(run, 50)} against {_tail(rivals, 40)}", rows)
    axes.axhline(points[0]["equal_share"], color="gray", linestyle="--")
    _in_percent(axes)
    _save(figure, path)


def plot_payoffs(table: Any, path: Path) -> None:
    """Each player's rate, over all its seats, against each line-up of the seats to its left."""
    seats = list(range(table.rules.players))
    from_seats = [table.rates[..., seat].transpose(*seats[seat + 1 :], *seats[: seat + 1]) for seat in seats]
    names = [[name + " (partner)" * (not seat % table.rules.sides) for name in table.players] for seat in seats[1:]]
    rows = [" + ".join(others) for others in itertools.product(*names)]
    rates = np.mean(from_seats, axis=0).reshape(len(rows), -1)
    _plot_table(rates, rows, table.players, 1 / table.rules.sides, "the players to its left", "win rate of", path)


def plot_cross_play(result: Any, path: Path) -> None:
    _plot_table(result.rates, result.players, result.players, result.with_itself, "win rate of", "beside", path)


def _plot_table(
    rates: np.ndarray, rows: Sequence[str], columns: Sequence[str], middle: float, side: str, top: str, path: Path
) -> None:
    """Rates above the `middle` are blue, and those below it red."""
    width = 2.5 + 0.6 * len(columns) + 0.07 * min(80, max(map(len, rows)))
    figure, reach = _figure(width, 2.5 + 0.25 * len(rows)), max(0.05, np.abs(rates - middle).max()) * 1.6
    axes = figure.subplots()
    axes.imshow(rates, cmap="RdBu", vmin=middle - reach, vmax=middle + reach, aspect="auto")
    axes.set_xticks(
        range(len(columns)), [_drawable(_tail(name, 30)) for name in columns], rotation=45, ha="left", parse_math=False
    )
    axes.set_yticks(range(len(rows)), [_drawable(_tail(name, 80)) for name in rows], parse_math=False)
    axes.xaxis.tick_top()
    axes.set(title=top, ylabel=side, xlabel=f"blue is above {middle:.1%}, red below")
    for (row, column), rate in np.ndenumerate(rates) if rates.size <= _MOST_NUMBERS else ():
        axes.text(column, row, f"{rate:.1%}", ha="center", va="center", size=9)
    _save(figure, path)


def plot_ratings(ratings: Sequence[Any], path: Path) -> None:
    """A tournament's ratings, one row for each player."""
    figure = _figure(7, 1.2 + 0.32 * len(ratings))
    axes, rows = figure.subplots(), range(len(ratings))
    axes.hlines(rows, *zip(*(entry.interval for entry in ratings), strict=True), color=_INK)
    axes.plot([entry.rating for entry in ratings], rows, "o", color=_INK, markersize=4)
    axes.set_yticks(rows, [_drawable(_tail(entry.player, 48)) for entry in ratings], parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(_RATING)
    axes.grid(alpha=0.3)
    _save(figure, path)


def plot_strength(runs: dict[str, list[Any]], path: Path) -> None:
    """The ratings of checkpoints over their training steps, one line for each run."""
    figure = _figure(6.5, 4)
    axes = _over_steps(figure.add_subplot(), _RATING)
    for run, ratings in runs.items():
        _add_curve(axes, run, [[entry.steps, entry.rating, *entry.interval] for entry in ratings])
    _save(figure, path)


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def _in_percent(axes: Any) -> None:
    from matplotlib.ticker import PercentFormatter

    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _over_steps(axes: Any, label: str) -> Any:
    from matplotlib.ticker import EngFormatter

    axes.set_xlabel("training steps")
    axes.set_ylabel(_drawable(label), parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    return axes


def _add_curve(axes: Any, label: str, points: list[list[Any]]) -> None:
    """A line with a band, and its entry in the legend. A point is its steps, its value and its interval's ends."""
    steps, values, low, high = np.array(points, float).T
    label = f" {_drawable(label)}"  # a leading _ would hide it
    (line,) = axes.plot(steps, values, "o-", markersize=4, label=label)
    axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2)
    for text in axes.legend(loc="best").get_texts():
        text.set_parse_math(False)


def _tail(name: str, most: int) -> str:
    return name if len(name) <= most else f"…{name[1 - most :]}"


@functools.cache
def _font_for(character: str) -> str | None:
    """The family of a font that has `character`. Matplotlib's own has no Chinese, and it looks in no other unasked."""
    from matplotlib import font_manager

    for file in [font_manager.findfont(font_manager.FontProperties()), *sorted(font_manager.findSystemFonts())]:
        with contextlib.suppress(OSError, RuntimeError):  # a font that it cannot draw with, such as one of bitmaps
            font = font_manager.get_font(file)
            if font.get_char_index(ord(character)) and "LastResort" not in font.postscript_name:  # which draws boxes
                font_manager.fontManager.addfont(file)  # its own list lacks those that were installed after it
                return str(font.family_name)
    return None


def _drawable(name: str) -> str:
    """`name`, with the code in place of each character that no font has, so that names can still be told apart."""
    name = printable(name)
    if lacking := [character for character in name if not _font_for(character)]:
        warnings.warn(
            "No installed font has all the characters of the plot's names, so their codes are drawn. Install one that "
            "has, such as Noto Sans CJK for Chinese, Japanese and Korean.",
            stacklevel=1,
        )
    return "".join(ascii(character)[1:-1] if character in lacking else character for character in name)


def _save(figure: Any, path: Path) -> None:
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_fontfamily(list(dict.fromkeys(filter(None, map(_font_for, f"a{text.get_text()}")))))
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=110)
    write_atomically(path, picture.getvalue())
