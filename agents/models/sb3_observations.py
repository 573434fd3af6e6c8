"""What a Stable-Baselines3 model was shown in training: which observation, and normalized with which statistics.

A model records its observation space, its last observation and, under `VecNormalize`, that observation's original.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from aggravation_env import (
    OBSERVATION_NAMES,
    AggravationAEC,
    InputError,
    Observation,
    Rules,
    observation_layout,
    observation_size,
)
from aggravation_env.formats.model import REWARDS_ONLY, Call, LoadOptions, Model
from aggravation_env.util.checks import shown
from aggravation_env.util.files import path_exists, require_file

from .pickles import UNREADABLE, as_array, fold

OBSERVATION, MASK = "observation", "action_mask"  # the keys under `mask_in_observation`
_MAX_BYTES = 64 << 20
_FORGOTTEN = "It no longer records whether its observations were normalized in training, and here they are not."
_WRAP_IT = "Wrap the model in a function that changes the observations in the same way, and returns its logits."


class Training(NamedTuple):
    """What a model records of its training. Of dict observations, each array is the part "observation"."""

    low: np.ndarray  # the bounds of its observation space
    high: np.ndarray
    seen: np.ndarray | None  # its `_last_obs`, which it forgets when it is given another environment
    original: np.ndarray | None  # its `_last_original_obs`
    is_off_policy: bool


class _Scaling(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray
    clip: float
    observations: float  # how many it was worked out from


_Statistics = dict[str, _Scaling]  # for each part of the observations that is normalized


def as_trained(
    model: Model, name: str, key: Hashable, training: Training, rules: Rules, options: LoadOptions, live: Any = None
) -> Model:
    """`model`, shown its observations as it was in training. `live` is the SB3 model, if it is in memory."""
    observation = _observation_of(training, name, rules, options.observations)
    if observation is None:
        return model  # `load_player` refuses its size, and names the rules that fit it
    if model.actions == rules.num_actions:
        model = dataclasses.replace(model, observation=observation)
    if isinstance(observation, str):
        is_plain = _saw_plain_observations(model, name, training, observation, rules)
    else:
        is_plain = _saw_own_plainly(name, training, live is not None or bool(options.vec_normalize))
    if training.seen is None and not options.observations and _has_wrapper(live):
        raise InputError(
            f"The environment of {name} has an observation wrapper. If that changes nothing, say so with "
            f'observation="{observation}". Otherwise: {_WRAP_IT}'
        )
    as_it_is = _noted(model, _FORGOTTEN) if is_plain is None and training.original is not None else model
    own = live.get_vec_normalize_env() if live is not None else None
    if training.is_off_policy:  # it keeps an original in any case: without VecNormalize, that of the step before
        same = is_plain is None or np.array_equal(training.seen, training.original)  # type: ignore[arg-type]
        was_wrapped = is_plain is False or (bool(options.vec_normalize) and same and training.original is not None)
    else:
        was_wrapped = training.original is not None
    if not was_wrapped and own is None:
        return as_it_is
    given = options.statistics_for(key) if own is None or options.vec_normalize else _own_wrapper(live, training, name)
    if given is None:
        raise InputError(
            f"{name} was trained under VecNormalize, and would be another player without its statistics. Give the file "
            "that VecNormalize.save() wrote: --vec-normalize PATH, or vec_normalize=PATH in load_player or in a "
            f"config's opponent, once for each such model. If only the rewards were normalized, give {REWARDS_ONLY}."
        )
    statistics, label = _statistics(given), given if isinstance(given, str | os.PathLike) else "its VecNormalize"
    if is_plain == (OBSERVATION in statistics):
        was, said = ("were not", "normalize them") if is_plain else ("were", "leave them as they are")
        raise InputError(
            f"The observations of {name} {was} normalized in training, but {label} would {said}. Give the statistics "
            "that were saved with it."
        )
    if not statistics:
        return as_it_is
    shapes = {OBSERVATION: training.low.shape, MASK: (model.actions,)}
    for part, (mean, _, _, count) in statistics.items():
        if count < 1 and model.training_steps:
            raise InputError(f"The statistics in {label} have seen no observation. Give those of {name}'s training.")
        if mean.shape != shapes.get(part):
            raise InputError(
                f"The statistics in {label} are for {part}s of shape {mean.shape}, and {name} takes "
                f"{shapes.get(part, 'none')}. Give those that were saved with it."
            )
    call = _Normalized(model.call, statistics, live, live.num_timesteps if live is not None else 0, given is own)
    return _noted(dataclasses.replace(model, call=call), f"Its observations are normalized with {label}.")


def _noted(model: Model, note: str) -> Model:
    return dataclasses.replace(model, notes=(*model.notes, note))


@functools.lru_cache(maxsize=16)
def _space(rules: Rules, observation: str) -> Any:
    return AggravationAEC(rules=rules, observation=observation, mask_in_info=True).observation_space("player_0")


def _observation_of(training: Training, name: str, rules: Rules, told: Sequence[Any]) -> Any:
    """The observation whose space the model has. None if none of these rules has its size."""
    own = [one for one in told if isinstance(one, Observation) and _has_space_of(training, one)]
    if len(own) > 1:
        raise InputError(f"{name} has the space of both {own[0]} and {own[1]}. Give only the one of its training.")
    if own:
        return own[0]
    size, bounds, found = training.low.size, np.sort([training.low.ravel(), training.high.ravel()]), None
    for observation in OBSERVATION_NAMES:
        frames, rest = divmod(size, observation_size(rules, observation))
        if rest:
            continue
        ours = _space(rules, observation)
        has_its_bounds = np.array_equal(bounds, np.sort([ours.low, ours.high]).repeat(frames, axis=1))
        if has_its_bounds and frames > 1:
            raise InputError(
                f'{name} was trained on stacks of {frames} "{observation}" observations, as under VecFrameStack, and a '
                "player is shown one position at a time. Train it without the stack: the past does not matter here."
            )
        if frames == 1:
            found = observation, has_its_bounds
    if found and not found[1] and found[0] not in told:
        raise InputError(
            f'{name} takes as many numbers as "{found[0]}" has under {rules!r}, but its observation space is another. '
            f'If it was shown "{found[0]}" unchanged, say so with observation= or --observation. Otherwise give the '
            f"rules or the Observation of its training, or: {_WRAP_IT}"
        )
    return found[0] if found else None


def _has_space_of(training: Training, observation: Observation) -> bool:
    low, high = (np.full(observation.shape, bound, np.float32) for bound in (observation.low, observation.high))
    return np.array_equal(training.low, low) and np.array_equal(training.high, high)


def _saw_own_plainly(name: str, training: Training, is_told: bool) -> bool | None:
    """As `_saw_plain_observations`, for a user's observation, whose numbers could be any."""
    if training.original is None:
        return True
    if training.seen is not None and not training.is_off_policy:
        return bool(np.array_equal(training.seen, training.original))
    if training.is_off_policy and not is_told:
        raise InputError(
            f"{name} does not record whether its observations were normalized. Give the file that VecNormalize.save() "
            f"wrote, with vec_normalize= or --vec-normalize, or {REWARDS_ONLY} if they were not."
        )
    return None


def _saw_plain_observations(model: Model, name: str, training: Training, observation: str, rules: Rules) -> bool | None:
    """Whether it was trained without normalized observations. None if it no longer records that."""
    from_environment = training.seen if training.original is None else training.original
    if from_environment is not None and not _could_be_observed(from_environment, observation, rules):
        raise InputError(f"A wrapper changed the observations of {name} in training. {_WRAP_IT}")
    if training.seen is not None:
        return _could_be_observed(training.seen, observation, rules)
    return True if model.training_steps and training.original is None else None


def _has_wrapper(live: Any) -> bool:
    """Whether a model in memory has an environment with one of Gymnasium's observation wrappers."""
    with contextlib.suppress(Exception):  # it has no environment, or a closed one
        return any(live.get_env().env_is_wrapped(gymnasium.ObservationWrapper))
    return False


def _could_be_observed(seen: np.ndarray, observation: str, rules: Rules) -> bool:
    """Whether observations lie in their space, and have whole numbers where the game writes nothing else."""
    space, layout = _space(rules, observation), observation_layout(rules, observation)
    seen = seen.reshape(-1, *space.shape)
    if observation == "marbles":
        whole = layout["marbles"].of(seen)[..., layout["marbles"].features.index("in_play")]
    elif observation == "values":
        holes = [at for at, feature in enumerate(layout["players"].features) if feature.startswith("hole_")]
        whole = layout["players"].of(seen)[..., holes[1:]]  # a marble in Base counts half
    else:
        whole = layout["roll"].of(seen)
    return bool(((space.low <= seen) & (seen <= space.high)).all() and (whole == whole.round()).all())


def _own_wrapper(live: Any, training: Training, name: str) -> Any:
    """A model's `VecNormalize`, if that has counted all the model's steps, or gave it its last observation."""
    wrapper = live.get_vec_normalize_env()
    if all(part.observations >= live.num_timesteps for part in _statistics(wrapper).values()):
        return wrapper
    if training.seen is not None and (original := wrapper.get_original_obs()) is not None and len(original):
        last = wrapper.normalize_obs(original)
        if np.array_equal(last[OBSERVATION] if isinstance(last, dict) else last, training.seen):
            return wrapper
    raise InputError(
        f"{name} was trained for {live.num_timesteps:,} steps, but its VecNormalize has seen fewer, so those are not "
        "the statistics of its training. Load it onto VecNormalize.load(path, env), or give vec_normalize=path."
    )


@dataclasses.dataclass
class _Normalized:
    """A `Call` on normalized observations. If the model learns on, its statistics must follow its weights."""

    call: Call
    statistics: _Statistics
    live: Any = None  # the model, if it is in memory
    steps: int = 0  # its steps when it was loaded
    follows: bool = False  # whether the statistics are those of its own VecNormalize

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        inputs = {OBSERVATION: observations, MASK: masks}
        for key, (mean, deviation, clip, _) in self._current().items():
            inputs[key] = np.clip((inputs[key] - mean) / deviation, -clip, clip).astype(np.float32)
        return self.call(inputs[OBSERVATION], inputs[MASK])

    def _current(self) -> _Statistics:
        if self.follows and (wrapper := self.live.get_vec_normalize_env()) is not None:
            return _statistics(wrapper)
        if self.live is not None and self.live.num_timesteps != self.steps:
            raise InputError("The model has learned on since it was loaded with its statistics. Load it again.")
        return self.statistics

    def __reduce__(self) -> tuple[Any, ...]:
        return _Normalized, (self.call, self._current())  # a copy's weights no longer change


def _statistics(given: Any) -> _Statistics:
    """From a `VecNormalize`, the file that it saved, or "rewards-only"."""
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
) -> _Statistics:
    if not wrapper["norm_obs"]:
        return {}
    found, parts = {}, wrapper["obs_rms"]
    for key, part in parts.items() if isinstance(parts, dict) else [(OBSERVATION, parts)]:
        running = attributes(part)
        mean, variance = array(running["mean"]), array(running["var"]) + array(wrapper["epsilon"])
        if mean.shape != variance.shape or not (np.isfinite(mean) & np.isfinite(variance) & (variance > 0)).all():
            raise InputError("The statistics of VecNormalize are not finite.")
        found[key] = _Scaling(
            mean, np.sqrt(variance), float(array(wrapper["clip_obs"])), float(array(running["count"]))
        )
    return found
