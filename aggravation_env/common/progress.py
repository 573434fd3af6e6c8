"""Progress bars, on stderr."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

Report = Callable[[float, str], None]  # the share that is done, and a note
_SECONDS_BETWEEN_LINES = 15


@contextlib.contextmanager
def progress_bar(title: str, shown: bool = True) -> Iterator[Report]:
    """A bar on a terminal; elsewhere, such as in a log file, a line now and then."""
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
    last = time.monotonic()

    def report(done: float, note: str) -> None:
        nonlocal last
        if shown and time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            console.out(f"{title}: {done:.0%} {note}", highlight=False)

    yield report
