"""The statistics of Stable-Baselines3's `VecNormalize`. A model that was trained under it is another player without."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from aggravation_env import InputError
from aggravation_env.formats.model import REWARDS_ONLY, Call, LoadOptions, Model
from aggravation_env.util.checks import shown
from aggravation_env.util.files import path_exists, require_file

from .pickles import UNREADABLE, as_array, fold

OBSERVATION, MASK = "observation", "action_mask"  # the keys under `mask_in_observation`

_MAX_BYTES = 64 << 20
_PLAIN_COLUMNS = 57  # so many of the first numbers of any observation are holes, or shares of a player's marbles


class Statistics(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray
    clip: float

    def normalized(self, inputs: np.ndarray) -> np.ndarray:
        return np.clip((inputs - self.mean) / self.deviation, -self.clip, self.clip).astype(np.float32)


class Training(NamedTuple):
    """What a model keeps of its last step of training."""

    is_off_policy: bool
    seen: np.ndarray | None  # its `_last_obs`
    original: np.ndarray | None  # its `_last_original_obs`

    @property
    def saw_plain_observations(self) -> bool | None:
        if self.seen is None:
            return None
        twelfths = 12 * self.seen[..., :_PLAIN_COLUMNS]
        return bool((twelfths >= 0).all() and np.allclose(twelfths, twelfths.round(), rtol=0, atol=1e-4))


@dataclasses.dataclass(frozen=True)
class _Normalized:
    call: Call
    statistics: dict[str, Statistics]

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        inputs = {OBSERVATION: observations, MASK: masks}
        inputs |= {key: statistics.normalized(inputs[key]) for key, statistics in self.statistics.items()}
        return self.call(inputs[OBSERVATION], inputs[MASK])


def as_trained(
    model: Model, name: str, key: Hashable, training: Training, options: LoadOptions, own: Any = None
) -> Model:
    """`model`, shown its observations as it was in training. `own` is the `VecNormalize` that it is attached to."""
    plain = training.saw_plain_observations
    was_wrapped = training.original is not None
    # Off-policy models keep an original observation in any case. Without the wrapper it is one step older.
    if training.is_off_policy and plain:
        was_wrapped = bool(options.vec_normalize) and np.array_equal(training.seen, training.original)  # type: ignore[arg-type]
    if not was_wrapped and own is None:
        if plain is False:
            return _noted(
                model, "Its observations were changed in training, as by a wrapper, and are not changed here."
            )
        return model
    given = options.statistics_for(key) if own is None or options.vec_normalize else own
    if given is None:
        raise InputError(
            f"{name} was trained under VecNormalize, and would be another player without its statistics. Give the file "
            "that VecNormalize.save() wrote: --vec-normalize PATH, or vec_normalize=PATH in load_player or in a "
            f"config's opponent, once for each such model. If only the rewards were normalized, give {REWARDS_ONLY}."
        )
    statistics = _statistics(given)
    if plain is not None and plain == (OBSERVATION in statistics):
        was, said = ("were not", "normalize them") if plain else ("were", "leave them as they are")
        raise InputError(
            f"The observations of {name} {was} normalized in training, but {_label(given)} would {said}. Give the "
            "statistics that were saved with it."
        )
    if not statistics:
        return model
    shapes = {OBSERVATION: (model.input_size,), MASK: (model.actions,)}
    for part, (mean, _, _) in statistics.items():
        if mean.shape != shapes.get(part):
            raise InputError(
                f"The statistics in {_label(given)} are for {part}s of shape {mean.shape}, and {name} takes "
                f"{shapes.get(part, 'none')}. Give those that were saved with it."
            )
    model = dataclasses.replace(model, calls=[_Normalized(call, statistics) for call in model.calls])
    return _noted(model, f"Its observations are normalized with {_label(given)}.")


def _noted(model: Model, note: str) -> Model:
    return dataclasses.replace(model, notes=(*model.notes, note))


def _label(given: Any) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else "its VecNormalize"


def _statistics(given: Any) -> dict[str, Statistics]:
    """For each part of the observations that is not left as it is."""
    if isinstance(given, str) and given == REWARDS_ONLY:
        return {}
    if not isinstance(given, str | os.PathLike):
        if not hasattr(given, "norm_obs"):
            raise InputError(f'vec_normalize must be a path, a VecNormalize or "{REWARDS_ONLY}", not {shown(given)}.')
        return _from_attributes(vars(given), vars, np.array)
    if not path_exists(given):
        raise InputError(f"There is no file {given}. Give the path of VecNormalize's statistics, or {REWARDS_ONLY}.")
    path = require_file(given, "VecNormalize", _MAX_BYTES)
    try:
        return _from_attributes(fold(path.read_bytes()).state, lambda made: made.state, as_array)
    except UNREADABLE as error:
        raise InputError(f"{path} is damaged, or not what VecNormalize.save() writes: {error!r}.") from None


def _from_attributes(
    wrapper: dict[str, Any], attributes: Callable[[Any], Any], array: Callable[[Any], np.ndarray]
) -> dict[str, Statistics]:
    if not wrapper["norm_obs"]:
        return {}
    found, parts = {}, wrapper["obs_rms"]
    for key, part in parts.items() if isinstance(parts, dict) else [(OBSERVATION, parts)]:
        running = attributes(part)
        mean, variance = array(running["mean"]), array(running["var"]) + array(wrapper["epsilon"])
        if mean.shape != variance.shape or not (np.isfinite(mean) & np.isfinite(variance) & (variance > 0)).all():
            raise InputError("The statistics of VecNormalize are not finite.")
        found[key] = Statistics(mean, np.sqrt(variance), float(array(wrapper["clip_obs"])))
    return found
