"""What passes between the resolver and the loaders of other libraries' models."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..util.checks import InputError

REWARDS_ONLY = "rewards-only"

Call = Callable[[np.ndarray, np.ndarray], Any]  # from observations and boolean masks to actions or scores


def training_run(seed: object, began: object = None) -> str | None:
    """A player's `training_run`: from the seed of its training or, without one, from the time at which that began."""
    return f"seed {seed}" if isinstance(seed, int) else f"begun at {began}" if began else None


@dataclasses.dataclass
class LoadOptions:
    """The options of `load_player`, checked. Whoever uses one that a player does not show adds it to `applied`."""

    sample: bool = False
    observation: str | None = None
    trust_pickle: bool = False
    network: Sequence[Any] = ()
    vec_normalize: Sequence[Any] = ()
    default_observation: str | None = None
    applied: set[str] = dataclasses.field(default_factory=set)
    _normalized: list[Hashable] = dataclasses.field(default_factory=list)

    def statistics_for(self, model: Hashable) -> Any:
        """The entry of `vec_normalize` for a model that needs one, or None. Models take them in the order they come."""
        if model not in self._normalized:
            self._normalized.append(model)
        self.applied.add("vec_normalize")
        index = 0 if self._is_one_for_all() else self._normalized.index(model)
        return self.vec_normalize[index] if index < len(self.vec_normalize) else None

    def require_all_statistics_used(self) -> None:
        if len(self.vec_normalize) > len(self._normalized):
            raise InputError(
                f"vec_normalize (--vec-normalize) is given {len(self.vec_normalize)} times, but only "
                f"{len(self._normalized)} of the models need it. Give one for each that was trained under VecNormalize."
            )

    def _is_one_for_all(self) -> bool:
        return len(self.vec_normalize) == 1 and self.vec_normalize[0] == REWARDS_ONLY


@dataclasses.dataclass(frozen=True)
class Model:
    """A function that plays, with what its loader knows about it."""

    calls: Sequence[Call]  # the ways in which it may have to be called; the first that works is taken
    input_size: int | None = None
    actions: int | None = None
    observation: str | None = None  # if it is stated
    default_observation: str | None = None  # if it is not stated, and the model takes several
    can_sample: bool = True  # Q-values are no logits
    thread_safe: bool = False
    notes: tuple[str, ...] = ()
    training_steps: int | None = None
    training_run: str | None = None


@dataclasses.dataclass(frozen=True)
class WithoutMasks:
    """A function of the observations alone, as a `Call`."""

    function: Callable[[np.ndarray], Any]

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        return self.function(observations)
