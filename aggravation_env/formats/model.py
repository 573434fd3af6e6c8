"""Another library's model, as the agents' loaders hand it to the game's `load_player`, and the options they get."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..util.checks import InputError

REWARDS_ONLY = "rewards-only"
METHODS = ("act", "choose", "action_values", "values")  # of a player object, which moves by the first that it has
FORWARD = "forward"  # as a `method`: call the object itself
_ZIP_SIGNATURE = b"PK\x03\x04"

Call = Callable[[np.ndarray, np.ndarray], Any]  # from observations and boolean masks to actions or scores


@dataclasses.dataclass(frozen=True)
class Model:
    """A function of observations and masks, with what its file or object records."""

    call: Call
    observation: Any = None  # if it is recorded
    input_size: int | None = None  # if it can take no other
    first_layer: int | None = None  # a module's first layer's inputs; the module may cut its input up before that
    default_observation: str | None = None  # if nothing else tells
    actions: int | None = None
    can_sample: bool = True  # Q-values are no logits
    thread_safe: bool = False
    notes: tuple[str, ...] = ()
    advice: str = ""  # added to the error if its answer cannot be used
    training_steps: int | None = None
    training_run: str | None = None


@dataclasses.dataclass(frozen=True)
class WithoutMasks:
    """A function of the observations alone, as a `Call`."""

    function: Callable[[np.ndarray], Any]

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        return self.function(observations)


@dataclasses.dataclass
class LoadOptions:
    """The checked options of `load_player`. A loader adds those that it uses to `applied`."""

    sample: bool = False
    observations: Sequence[Any] = ()
    trust_pickle: bool = False
    network: Sequence[Any] = ()
    vec_normalize: Sequence[Any] = ()
    method: str | None = None
    output: str | int | None = None
    default_observation: Any = None
    algorithms: Sequence[Any] = ()
    batch_size: int | None = None
    applied: set[str] = dataclasses.field(default_factory=set)
    normalized: list[Hashable] = dataclasses.field(default_factory=list)  # the models that asked for statistics

    def observation_for(self, model: str) -> Any:
        """The observation that is given for a model that records none, or None."""
        if len(self.observations) > 1:
            raise InputError(
                f"Several observations are given, and {model} does not record which is its own. Give one, or load the "
                "players apart with load_player."
            )
        return next(iter(self.observations), None)

    def statistics_for(self, model: Hashable) -> Any:
        """This model's entry of `vec_normalize`, or None. Models take the entries in the order in which they ask."""
        if model not in self.normalized:
            self.normalized.append(model)
        self.applied.add("vec_normalize")
        index = 0 if list(self.vec_normalize) == [REWARDS_ONLY] else self.normalized.index(model)
        return self.vec_normalize[index] if index < len(self.vec_normalize) else None


def split_depth(name: str) -> tuple[str, int | None]:
    """A player's name, and the search depth that `@N` at its end asks for."""
    stem, _, depth = name.rpartition("@")
    return (stem, int(depth)) if stem and depth.isdecimal() and len(depth) < 9 else (name, None)


def foreign_kind(path: Path) -> str | None:
    """The kind of a model's file, "zip" or "onnx", or None. A zip is known by its first bytes, whatever its name."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        is_zip = file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
    return "zip" if is_zip else {".zip": "zip", ".onnx": "onnx"}.get(path.suffix.lower())


def training_run(seed: object, began: object = None) -> str | None:
    """A player's `training_run`: from the seed of its training or, without one, from the time at which that began."""
    return f"seed {seed}" if isinstance(seed, int) else f"begun at {began}" if began else None
