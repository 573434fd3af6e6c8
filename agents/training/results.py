"""What `train` gives to its callback, and what it returns."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aggravation_env import LoadedPlayer, Rules
from aggravation_env.formats.checkpoint import Checkpoint
from aggravation_env.formats.runs import Unfinished

if TYPE_CHECKING:
    import torch

    from .job import Job
    from .run_folder import RunState


class _WithWeights:
    _unfinished: Unfinished | None = None

    def __init__(self, folder: Path, steps: int, state: RunState, job: Job, checkpoint: Checkpoint) -> None:
        self.folder, self.steps, self.updates = folder, steps, [dict(row) for row in state.updates]
        self._job, self._checkpoint = job, checkpoint

    def player(self, rules: Rules | None = None, *, sample: bool = False) -> LoadedPlayer:
        """The checkpoint as a player, which later training does not change. With `sample`, a policy samples.

        If it was trained for many rules, `rules` chooses among them.
        """
        player = self._job.player(self._checkpoint, str(self.folder), sample, rules)
        if self._unfinished:
            player.unfinished, player.notes = self._unfinished, (self._unfinished.note,)
        return player

    def network(self) -> torch.nn.Module:
        """A new module with the checkpoint's weights, on the CPU and in evaluation mode."""
        return self._job.blueprint.with_weights(self._checkpoint.tensors)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.folder} at {self.steps:,} steps>"


class Progress(_WithWeights):
    """What the callback of `train` is given at a checkpoint. `player` and `network` are that checkpoint's.

    Attributes:
        folder: The run folder.
        steps: The steps trained so far. The first checkpoint is at 0.
        metrics: This checkpoint's row of `metrics.csv`, as a dict. "win_rate" is its luck-adjusted rate against the
            evaluation's opponent, in "games" games, and "low" and "high" are the 95% interval.
        updates: The rows of `updates.csv` so far, as dicts: the losses, the entropy and so on.
    """

    def __init__(self, folder: Path, state: RunState, job: Job, checkpoint: Checkpoint) -> None:
        super().__init__(folder, checkpoint.steps, state, job, checkpoint)
        self.metrics: dict[str, Any] = dict(state.history[-1])


class Run(_WithWeights):
    """What `train` returns. `player` and `network` are those of the best checkpoint, which the folder stands for.

    Attributes:
        folder: The run folder.
        steps: The steps trained.
        metrics: The rows of `metrics.csv`: a list with one dict, as in `Progress`, for each checkpoint.
        updates: The rows of `updates.csv`, as dicts: the losses, the entropy and so on.
        finished: False if the callback ended the run early. It can then be resumed.
        report: `report.json` as a dict, or None if the run is not finished. Its "results" have the best checkpoint's
            `MatchResult.to_dict()` against each opponent, on dice that neither trained nor chose it.
    """

    def __init__(self, folder: Path, steps: int, state: RunState, job: Job, report: dict[str, Any] | None) -> None:
        super().__init__(folder, steps, state, job, state.best)
        self.metrics: list[dict[str, Any]] = copy.deepcopy(state.history)
        self.report, self.finished = report, report is not None
        self._unfinished = None if self.finished else Unfinished(steps, job.config.steps)
