"""How work reports to its user: progress bars on stderr, and results as JSON."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Report = Callable[[float, str], None]  # the share that is done, and a note
_SECONDS_BETWEEN_LINES = 15
_SECONDS_TO_ESTIMATE = 1


@contextlib.contextmanager
def progress_bar(title: str, shown: bool = True) -> Iterator[Report]:
    """A bar on a terminal; elsewhere, such as in a log file, a line now and then. Both show the time to go."""
    # Imported here, so that an environment's start-up does not pay for it.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    if shown and console.is_terminal:
        text = [TextColumn(f"{{task.{field}}}", markup=False) for field in ("description", "fields[note]")]
        columns = (text[0], BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), text[1])
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
            task = progress.add_task(title, total=1.0, note="")
            yield lambda done, note: progress.update(task, completed=done, note=note)
        return
    lines = _Lines(title, lambda line: console.out(line, highlight=False))
    yield lines.report if shown else lambda done, note: None


class _Lines:
    """Progress as a line now and then. The first is written once the work looks long."""

    def __init__(self, title: str, write: Callable[[str], None]) -> None:
        self._title, self._write, self._last, self._has_written = title, write, time.monotonic(), False
        self._first: tuple[float, float] | None = None  # the pace counts from here, since starting up is slow

    def report(self, done: float, note: str) -> None:
        now = time.monotonic()
        began, before = self._first = self._first or (now, done)
        can_tell = now - began >= _SECONDS_TO_ESTIMATE and done > before
        to_go = (now - began) * (1 - done) / (done - before) if can_tell else 0
        if now - self._last > _SECONDS_BETWEEN_LINES or (not self._has_written and to_go > _SECONDS_BETWEEN_LINES):
            self._last, self._has_written = now, self._has_written or can_tell
            estimate = f", about {datetime.timedelta(seconds=round(to_go))} to go" if can_tell else ""
            self._write(f"{self._title}: {done:.0%} {note}{estimate}")


class Reportable:
    """The base of dataclasses that commands print as JSON."""

    def to_dict(self: Any) -> dict[str, Any]:
        """The result as `--json` prints it."""
        return {
            key: value.tolist() if isinstance(value, np.ndarray) else value
            for key, value in dataclasses.asdict(self).items()
        }
