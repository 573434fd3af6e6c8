"""What the benchmark's tasks are registered with: `Aggravation-v1`, with nothing left to choose."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from ..rules import Rules
from ..stepping import StepOptions
from ..tasks import get_task
from ..util.checks import InputError, shown
from ..util.seeds import is_seed_list, one_seed
from .learner_games import LearnerGames
from .options import RESET_OPTIONS
from .single import AggravationEnv
from .vector import AggravationVectorEnv


class _OfTask:
    """Makes a Gymnasium environment refuse whatever would change its task."""

    _games: LearnerGames

    def __init__(self, task: str, **options: Any) -> None:
        self.task = get_task(task)
        fixed = vars(StepOptions()) | self.task.options | vars(self.task.rules)
        for name, given in options.items():
            if name in fixed and not _is_same(given, fixed[name]):
                raise InputError(self._refusal(f"fixes {name}={fixed[name]!r}, so it cannot be {shown(given)}"))
        super().__init__(**options | self.task.options)
        self._games.opponents.refusal = self._refusal("fixes its opponents")

    def _refusal(self, reason: str) -> str:
        return f'{self.task.id} {reason}. For a variant, make "Aggravation-v1" with get_task("{self.task.id}").options.'

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """As in `Aggravation-v1`, but games always begin from the opening, and never with the evaluation's dice."""
        if isinstance(options, Mapping) and any(options.get(key) is not None for key in RESET_OPTIONS):
            raise InputError(self._refusal("begins every game from the opening"))
        for one in seed if is_seed_list(seed) else [seed]:  # one seed is spread only to seeds below 2**63
            if one_seed(one) in self.task.evaluation_seeds:
                raise InputError(f"The seed {one} gives dice that are kept for scoring. Use one below 2**63.")
        return super().reset(seed=seed, options=options)  # type: ignore[misc]


def _is_same(given: Any, fixed: Any) -> bool:
    if isinstance(given, dict) and isinstance(fixed, Rules):  # as rules come back from the JSON of a spec
        return given == vars(fixed)
    return not isinstance(given, np.ndarray) and given == fixed


# skrl knows an environment by its direct bases alone, so Gymnasium's are named again.
class TaskEnv(_OfTask, AggravationEnv, gymnasium.Env):
    """One game of a benchmark task. It is `AggravationEnv` with the options of its attribute `task`."""


class TaskVectorEnv(_OfTask, AggravationVectorEnv, gymnasium.vector.VectorEnv):
    """Many games of a benchmark task. It is `AggravationVectorEnv` with the options of its attribute `task`."""
