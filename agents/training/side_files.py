"""The files that show how a run is going. None is needed to go on, so a failure to write one is only a warning."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from aggravation_env.common.files import write_atomically

from ..csv_text import to_csv
from ..plots import plot_learning_curve
from .run_folder import CURVE, METRICS, TENSORBOARD, UPDATES
from .run_state import Metrics, RunState

_EVALUATION = ("win_rate", "low", "high", "regret")


class SideFiles:
    def __init__(self) -> None:
        self._failing: set[Path] = set()

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        """Warns once, until the file can be written again."""
        try:
            yield
        except Exception as error:  # a spreadsheet may hold the file, and the plotting library has errors of its own
            if path not in self._failing:
                cause = error.__cause__ or error
                reason = getattr(cause, "strerror", None) or repr(cause)
                warnings.warn(
                    f"{path} could not be written ({reason}). Close any program that has it open. The run goes on, "
                    "and --resume writes the file again.",
                    stacklevel=3,
                )
            self._failing.add(path)
        else:
            self._failing.discard(path)


class RunLogs(SideFiles):
    """TensorBoard's events are appended, in a new file each time that the run is started."""

    def __init__(self, folder: Path, state: RunState, steps: int) -> None:
        super().__init__()
        self._folder, self._state, self._writer = folder, state, None
        with self.writing(folder / TENSORBOARD):
            lost = not any((folder / TENSORBOARD).glob("events.*"))
            # The purge step hides what a killed run logged after it was last saved.
            first = 0 if lost or not state.history else steps + 1
            self._writer = SummaryWriter(str(folder / TENSORBOARD), purge_step=first, max_queue=1000, flush_secs=1)
            for row in state.updates if lost else ():
                self.add_update(row)
            for row in state.history if lost else ():
                self.add_checkpoint(row)

    def add_update(self, row: Metrics) -> None:
        self._add({f"train/{key}": value for key, value in row.items() if key not in ("steps", "time")}, row)

    def add_checkpoint(self, row: Metrics) -> None:
        self._add({f"evaluation/{key}": row.get(key) for key in _EVALUATION} | {"train/seconds": row["seconds"]}, row)

    def _add(self, scalars: Metrics, row: Metrics) -> None:
        if self._writer:
            with self.writing(self._folder / TENSORBOARD):
                for tag, value in scalars.items():
                    if value is not None:
                        self._writer.add_scalar(tag, value, row["steps"], row["time"])

    def flush(self) -> None:
        if self._writer:
            with self.writing(self._folder / TENSORBOARD):
                self._writer.flush()

    def write_tables(self) -> None:
        for name, rows in ((METRICS, self._state.history), (UPDATES, self._state.updates)):
            if rows:
                with self.writing(self._folder / name):
                    # A spreadsheet holds a file for long, and the next save writes it again.
                    write_atomically(self._folder / name, to_csv(rows), patient=False)

    def draw_curve(self, opponent: str, equal_share: float) -> None:
        with self.writing(self._folder / CURVE):
            plot_learning_curve(self._state.history, opponent, equal_share, self._folder / CURVE)

    def close(self) -> None:
        if self._writer:
            with self.writing(self._folder / TENSORBOARD):
                self._writer.close()
