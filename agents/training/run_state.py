"""What a run has found so far, and how `latest.safetensors` holds that beside the weights."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from aggravation_env.common.checkpoint import RESUME, Checkpoint
from aggravation_env.common.tensor_file import Tensors

Metrics = dict[str, Any]

FINALISTS = 3
GAMES, OPTIMIZER, POOL, _FINALIST = (f"{RESUME}{name}." for name in ("games", "optimizer", "pool", "finalist"))


def with_prefix(prefix: str, tensors: Mapping[str, Any]) -> Tensors:
    return {prefix + name: np.asarray(tensor) for name, tensor in tensors.items()}


def part(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def numbered_parts(prefix: str, tensors: Tensors) -> dict[int, Tensors]:
    numbers = {int(name.partition(".")[0]) for name in part(prefix, tensors)}
    return {number: part(f"{prefix}{number}.", tensors) for number in sorted(numbers)}


@dataclasses.dataclass
class RunState:
    history: list[Metrics] = dataclasses.field(default_factory=list)  # a row for each checkpoint
    updates: list[Metrics] = dataclasses.field(default_factory=list)  # a row for each update that was logged
    seconds: float = 0.0
    finalists: dict[int, Checkpoint] = dataclasses.field(default_factory=dict)  # by their steps
    playoff: Metrics | None = None  # the last one: after how many "steps" it was held, and its "winner"
    renewed_at: int | None = None  # the steps at which the opponent "self" was last renewed

    def contenders(self) -> list[int]:
        """The steps of the checkpoints that did best in validation, best first. Those that lost a playoff are out."""
        decided, winner = (self.playoff["steps"], self.playoff["winner"]) if self.playoff else (-1, -1)
        rows = [row for row in self.history if row["steps"] > decided or row["steps"] == winner]
        return [row["steps"] for row in sorted(rows, key=lambda row: (row["win_rate"], row["steps"]), reverse=True)]

    def offer(self, checkpoint: Checkpoint) -> None:
        """Keep the best three, and always the last playoff's winner, which only another playoff can put out."""
        offered = self.finalists | {checkpoint.steps: checkpoint}
        ranked = [steps for steps in self.contenders() if steps in offered]
        winner = self.playoff and self.playoff["winner"]
        self.finalists = {
            steps: offered[steps] for rank, steps in enumerate(ranked) if rank < FINALISTS or steps == winner
        }

    def decide(self, winner: Checkpoint) -> None:
        self.playoff = {"steps": self.history[-1]["steps"], "winner": winner.steps}
        self.finalists = {winner.steps: winner}

    def is_decided_at(self, steps: int) -> bool:
        return self.playoff is not None and self.playoff["steps"] == steps

    @property
    def best(self) -> Checkpoint:
        return next(iter(self.finalists.values()))

    def stored_in(self, checkpoint: Checkpoint, learner_state: Tensors, players: Metrics) -> Checkpoint:
        tensors = checkpoint.tensors | learner_state
        for steps, finalist in self.finalists.items():
            tensors |= with_prefix(f"{_FINALIST}{steps}.", finalist.tensors)
        resume = {"history": self.history, "updates": self.updates, "seconds": self.seconds, "playoff": self.playoff}
        resume |= {"renewed_at": self.renewed_at}
        return dataclasses.replace(checkpoint, tensors=tensors, resume=resume | {"players": players})

    @classmethod
    def of(cls, latest: Checkpoint) -> RunState:
        """A checkpoint of format 1 has only the history and the seconds."""
        resume = latest.resume or {}
        state = cls(resume["history"], resume.get("updates", []), resume["seconds"], playoff=resume.get("playoff"))
        # A run that does not say renewed its pool at each checkpoint.
        state.renewed_at = resume.get("renewed_at", state.history[-1]["steps"] if state.history else None)
        for steps, tensors in numbered_parts(_FINALIST, latest.tensors).items():
            state.offer(dataclasses.replace(latest, tensors=tensors, steps=steps, resume=None))
        return state
