"""A model that Stable-Baselines3 saved after training on our Gymnasium environment."""

from __future__ import annotations

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import (
    OBSERVATION_NAMES,
    InputError,
    LoadedPlayer,
    Network,
    PolicyPlayer,
    Rules,
    load_player,
    observation_size,
)
from aggravation_env.common.checkpoint import MAX_BYTES
from aggravation_env.common.extras import require_extra
from aggravation_env.common.files import parse_json, require_file

from .torch_weights import read_member, read_state_dict

_STOCK_POLICIES = ("sb3_contrib.common.maskable.policies", "stable_baselines3.common.policies")
_STOCK_TENSOR = re.compile(r"(mlp_extractor\.(policy|value)_net\.\d+|action_net|value_net)\.(weight|bias)")
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, EOFError, RuntimeError)
_NOT_A_ZIP = (zipfile.BadZipFile, zlib.error)


def load_sb3_zip(
    path: Path, rules: Rules, *, observation: str | None, sample: bool, trust_pickle: bool
) -> LoadedPlayer:
    try:
        with zipfile.ZipFile(require_file(path, "model", MAX_BYTES)) as archive:
            about, weights = parse_json(read_member(archive, "data")), read_member(archive, "policy.pth")
    except (*_UNREADABLE, *_NOT_A_ZIP) as error:
        raise InputError(f"{path} is cut off, or not a Stable-Baselines3 model: {error}") from None
    try:
        network = _stock_network(about, weights)
    except (*_UNREADABLE, *_NOT_A_ZIP) as error:
        if not trust_pickle:
            raise InputError(
                f"{path} cannot be read without unpickling it, which can run any code: {error}. If you "
                "trust the file, pass --trust-pickle."
            ) from None
        return _unpickled(path, rules, observation, sample)
    observation = _fitting_observation(path, rules, observation, network.widths[:1], network.widths[-1])
    return PolicyPlayer(network, rules, observation=observation, name=str(path), sample=sample)


def _stock_network(about: Any, weights: bytes) -> Network:
    """The actor of an `MlpPolicy`, from the readable notes that SB3 writes beside its pickles."""
    options = about.get("policy_kwargs", {})
    activation = str(options.get("activation_fn", "Tanh")).removeprefix("<class 'torch.nn.modules.activation.")
    if (
        about["policy_class"]["__module__"] not in _STOCK_POLICIES
        or "features_extractor_class" in options
        or activation not in ("Tanh", "Tanh'>", "ReLU'>")
    ):
        raise InputError("its policy is not a stock MlpPolicy with tanh or ReLU")
    tensors = read_state_dict(weights)
    if not all(map(_STOCK_TENSOR.fullmatch, tensors)):
        raise InputError("its policy has layers that a stock MlpPolicy lacks")
    hidden = [name.removesuffix(".bias") for name in tensors if "policy_net" in name and name.endswith(".bias")]
    layers = [(tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in [*hidden, "action_net"]]
    return Network(layers, tanh=activation.startswith("Tanh"))


def _fitting_observation(path: Path, rules: Rules, asked: str | None, shape: tuple[int, ...], actions: int) -> str:
    shapes = {name: (observation_size(rules, name),) for name in OBSERVATION_NAMES}
    fitting = [name for name in shapes if shapes[name] == shape and asked in (None, name)]
    if actions == rules.num_actions and fitting:
        return fitting[0]
    offered = ", ".join(f"{name} {size}" for name, size in shapes.items())
    raise InputError(
        f"{path} takes observations of shape {shape} and has {actions} actions, but {rules!r} has "
        f"{rules.num_actions} actions and the observations {offered}"
        + ("" if asked is None else f", of which {asked} was asked for")
        + ". Give the rules and the --observation that it was trained with."
    )


def _unpickled(path: Path, rules: Rules, observation: str | None, sample: bool) -> LoadedPlayer:
    require_extra("train", "Unpickling a Stable-Baselines3 model", "sb3_contrib")
    from sb3_contrib import MaskablePPO

    try:
        policy: Any = MaskablePPO.load(path, device="cpu").policy
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"MaskablePPO cannot load {path}: {error!r}. Wrap it in a module:name function.") from error
    if sample:
        raise InputError(f"--sample cannot be seeded for {path}. Wrap it in a module:name function.")

    def act(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return policy.predict(observations, deterministic=True, action_masks=masks)[0]

    observation = _fitting_observation(
        path, rules, observation, policy.observation_space.shape, int(policy.action_space.n)
    )
    return load_player(act, rules, observation=observation, name=str(path))
