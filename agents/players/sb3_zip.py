"""A model that Stable-Baselines3 saved after training on our Gymnasium environment."""

from __future__ import annotations

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env.engine.observations import OBSERVATIONS, observation_size
from aggravation_env.extras import require_extra
from aggravation_env.files import parse_json, require_file
from aggravation_env.networks.checkpoint import MAX_BYTES
from aggravation_env.networks.layers import Network
from aggravation_env.players.base import BatchPlayer
from aggravation_env.rules import Rules

from .foreign import FunctionPlayer
from .policies import PolicyPlayer
from .torch_weights import read_member, read_state_dict

_STOCK_POLICIES = ("sb3_contrib.common.maskable.policies", "stable_baselines3.common.policies")
_STOCK_TENSOR = re.compile(r"(mlp_extractor\.(policy|value)_net\.\d+|action_net|value_net)\.(weight|bias)")
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, EOFError, RuntimeError)
_NOT_A_ZIP = (zipfile.BadZipFile, zlib.error)


def load_sb3_zip(
    path: Path, rules: Rules, kind: int | None, sample: bool, seed: int | None, trust_pickle: bool
) -> BatchPlayer:
    try:
        with zipfile.ZipFile(require_file(path, "model", MAX_BYTES)) as archive:
            about, weights = parse_json(read_member(archive, "data")), read_member(archive, "policy.pth")
    except (*_UNREADABLE, *_NOT_A_ZIP) as error:
        raise ValueError(f"{path} is cut off, or not a Stable-Baselines3 model: {error}") from None
    try:
        network = _stock_network(about, weights)
    except (*_UNREADABLE, *_NOT_A_ZIP) as error:
        if not trust_pickle:
            raise ValueError(
                f"{path} cannot be read without unpickling it, which can run any code: {error}. If you "
                "trust the file, pass --trust-pickle."
            ) from None
        return _unpickled(path, rules, kind, sample)
    kind = _fitting_kind(path, rules, kind, (int(network.widths[0]),), int(network.widths[-1]))
    return PolicyPlayer(str(path), rules, network, kind, sample, seed)


def _stock_network(about: Any, weights: bytes) -> Network:
    """The actor of an `MlpPolicy`, from the readable notes that SB3 writes beside its pickles."""
    options = about.get("policy_kwargs", {})
    activation = str(options.get("activation_fn", "Tanh")).removeprefix("<class 'torch.nn.modules.activation.")
    if (
        about["policy_class"]["__module__"] not in _STOCK_POLICIES
        or "features_extractor_class" in options
        or activation not in ("Tanh", "Tanh'>", "ReLU'>")
    ):
        raise ValueError("its policy is not a stock MlpPolicy with tanh or ReLU")
    tensors = read_state_dict(weights)
    if not all(map(_STOCK_TENSOR.fullmatch, tensors)):
        raise ValueError("its policy has layers that a stock MlpPolicy lacks")
    hidden = [name.removesuffix(".bias") for name in tensors if "policy_net" in name and name.endswith(".bias")]
    layers = [(tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in [*hidden, "action_net"]]
    return Network(layers, tanh=activation.startswith("Tanh"))


def _fitting_kind(path: Path, rules: Rules, asked: int | None, shape: tuple[int, ...], actions: int) -> int:
    sizes = [(observation_size(rules, kind),) for kind in range(len(OBSERVATIONS))]
    if actions == rules.num_actions and shape in sizes and asked in (None, sizes.index(shape)):
        return sizes.index(shape)
    offered = ", ".join(f"{name} {size}" for name, size in zip(OBSERVATIONS, sizes, strict=True))
    raise ValueError(
        f"{path} takes observations of shape {shape} and has {actions} actions, but {rules!r} has "
        f"{rules.num_actions} actions and the observations {offered}"
        + ("" if asked is None else f", of which {OBSERVATIONS[asked]} was asked for")
        + ". Give the rules and the --observation that it was trained with."
    )


def _unpickled(path: Path, rules: Rules, kind: int | None, sample: bool) -> BatchPlayer:
    require_extra("train", "Unpickling a Stable-Baselines3 model", "sb3_contrib")
    from sb3_contrib import MaskablePPO

    try:
        policy: Any = MaskablePPO.load(path, device="cpu").policy
    except Exception as error:
        raise ValueError(f"MaskablePPO cannot load {path}: {error!r}. Wrap it in a module:name function.") from error
    if sample:
        raise ValueError(f"--sample cannot be seeded for {path}. Wrap it in a module:name function.")

    def act(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return policy.predict(observations, deterministic=True, action_masks=masks)[0]

    kind = _fitting_kind(path, rules, kind, policy.observation_space.shape, int(policy.action_space.n))
    return FunctionPlayer(str(path), rules, act, kind)
