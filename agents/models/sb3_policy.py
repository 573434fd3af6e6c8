"""Stable-Baselines3's own objects as players: a model in memory, or a policy that had to be unpickled."""

from __future__ import annotations

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.save_util import load_from_zip_file

from aggravation_env import InputError
from aggravation_env.formats.model import LoadOptions, Model, training_run
from aggravation_env.util.checks import USER_FAULTS, raised
from aggravation_env.util.imports import imported_modules, search_working_folder

from .sb3_zip import MASKED_HERE
from .torch_module import TensorCall, evaluating
from .vec_normalize import MASK, OBSERVATION, Training, as_trained

_NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")


def wrap_model(model: Any, name: str, options: LoadOptions) -> Model:
    """The wrapper that `pyproject.toml` announces to the resolver."""
    last = [vars(model).get(key) for key in ("_last_obs", "_last_original_obs")]
    last = [one.get(OBSERVATION) if isinstance(one, dict) else one for one in last]
    training = Training(hasattr(model, "buffer_size"), *(one if isinstance(one, np.ndarray) else None for one in last))
    run = training_run(model.seed, model.start_time)
    policy = wrap_policy(model.policy, name, options)
    policy = dataclasses.replace(policy, training_steps=model.num_timesteps, training_run=run)
    return as_trained(policy, name, id(model), training, options, model.get_vec_normalize_env())


def wrap_policy(policy: Any, name: str, options: LoadOptions) -> Model:
    observations, actions = policy.observation_space, policy.action_space
    takes_masks = isinstance(observations, gymnasium.spaces.Dict) and set(observations) == {OBSERVATION, MASK}
    observations = observations[OBSERVATION] if takes_masks else observations
    is_flat = isinstance(observations, gymnasium.spaces.Box) and len(observations.shape) == 1
    has_scores = hasattr(policy, "q_net") or (hasattr(policy, "get_distribution") and not hasattr(policy, "lstm_actor"))
    if not is_flat or not isinstance(actions, gymnasium.spaces.Discrete) or not has_scores:
        raise InputError(
            f"{name} is not a policy of PPO, A2C, DQN or MaskablePPO from flat observations to discrete actions: it is "
            f"a {type(policy).__name__} from {type(observations).__name__} to {type(actions).__name__}. Wrap it in a "
            "function of observations and masks."
        )
    call = TensorCall(policy, torch.float32 if takes_masks else None, function=_scores)
    _require_own_moves(call, name, observations.shape[0], int(actions.n))
    is_maskable = any(base.__name__ == "MaskableActorCriticPolicy" for base in type(policy).__mro__)
    notes = () if is_maskable else (MASKED_HERE,)
    return Model([call], observations.shape[0], int(actions.n), can_sample=not hasattr(policy, "q_net"), notes=notes)


def _inputs(observations: Any, masks: Any) -> Any:
    return observations if masks is None else {OBSERVATION: observations, MASK: masks}


def _scores(policy: Any, observations: torch.Tensor, masks: torch.Tensor | None = None) -> torch.Tensor:
    if hasattr(policy, "q_net"):
        return policy.q_net(_inputs(observations, masks))
    return policy.get_distribution(_inputs(observations, masks)).distribution.logits


def _require_own_moves(call: TensorCall, name: str, size: int, actions: int) -> None:
    """A subclass may choose in a way of its own."""
    observations, masks = np.random.default_rng(0).random((16, size), np.float32), np.ones((16, actions), np.int8)
    inputs = _inputs(observations, masks if call.mask_type else None)
    with evaluating(call.module):
        predicted = call.module.predict(inputs, deterministic=True)[0]  # type: ignore[operator]
    scores = call(observations, masks).cpu().numpy()
    if not np.allclose(scores[np.arange(len(scores)), predicted], scores.max(axis=1), atol=1e-4):
        raise InputError(f"{name} does not predict the action of its best logit. Wrap it in a function that predicts.")


def unpickled_policy(path: Path, about: dict[str, Any], options: LoadOptions) -> Model:
    search_working_folder()
    unneeded = dict.fromkeys(about.keys() - {*_NEEDED, "use_sde"})
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            # SB3 would go on without what it cannot unpickle, and so build another network.
            warnings.filterwarnings("error", "Could not deserialize")
            data, weights, _ = load_from_zip_file(file, custom_objects=unneeded, device="cpu")
        kind, arguments, observations, actions = (dict(data or {})[key] for key in _NEEDED)
        with torch.random.fork_rng(devices=[]):
            policy = kind(observations, actions, lambda _: 0.0, **arguments)
        policy.load_state_dict(weights["policy"])
    except MemoryError:
        raise
    except USER_FAULTS as error:
        raise InputError(
            f"Stable-Baselines3 cannot load {path}: it {raised(error)}. Your own classes must be in a module that is "
            "installed or in the working folder, as it was in training."
        ) from error
    imported_modules.update(_users_modules(policy))
    return wrap_policy(policy, str(path), options)


def _users_modules(policy: torch.nn.Module) -> set[str]:
    libraries = ("torch", "stable_baselines3", "sb3_contrib", "__main__")
    return {module for part in policy.modules() if (module := type(part).__module__).split(".")[0] not in libraries}
