"""A model that Stable-Baselines3 saved. One with a stock MlpPolicy or MultiInputPolicy is read without unpickling."""

from __future__ import annotations

import base64
import dataclasses
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import InputError, Network, Rules
from aggravation_env.formats.checkpoint import MAX_BYTES, Layer, layer_widths
from aggravation_env.formats.model import Call, LoadOptions, Model, WithoutMasks, training_run
from aggravation_env.formats.tensor_file import Tensors
from aggravation_env.util.files import parse_json, require_file
from aggravation_env.util.imports import require_extra

from .pickles import UNREADABLE, as_array, fold, read_member, read_state_dict
from .vec_normalize import MASK, OBSERVATION, Training, as_trained

MASKED_HERE = "It was trained without action masks, and is masked here: it chooses among the legal actions only."

_MASKABLE, _ACTOR_CRITIC, _DQN = (
    "sb3_contrib.common.maskable.policies",
    "stable_baselines3.common.policies",
    "stable_baselines3.dqn.policies",
)
_STOCK_POLICIES = _MASKABLE, _ACTOR_CRITIC, _DQN
_COMPILED_ACTIVATIONS = "Tanh", "ReLU"
_ACTOR_TENSOR = re.compile(r"(mlp_extractor\.(policy|value)_net\.\d+|action_net|value_net)\.(weight|bias)")
_DQN_TENSOR = re.compile(r"q_net(_target)?\.q_net\.\d+\.(weight|bias)")
_ACTIVATION = re.compile(r"<class 'torch\.nn\.modules\.(?:activation\.(\w+)|linear\.(Identity))'>")
_FLATTEN = "<class 'stable_baselines3.common.torch_layers.FlattenExtractor'>"
_COMBINE = _FLATTEN.replace("Flatten", "Combined")
_KEY_OF_SPACE = re.compile(r"'([^']*)'[:,] [A-Z]")  # in the repr of a dict, or an OrderedDict, of spaces


@dataclasses.dataclass(frozen=True)
class _Combined:
    """A MultiInputPolicy's layers take the parts of an observation side by side, in the order of its space."""

    call: Call
    keys: list[str]

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        parts = {OBSERVATION: observations, MASK: masks}
        return self.call(np.concatenate([parts[key] for key in self.keys], axis=1, dtype=np.float32), masks)


def load(path: Path, rules: Rules, options: LoadOptions) -> Model:
    """The loader that `pyproject.toml` announces to the resolver."""
    options.applied.add("trust_pickle")
    about, weights, training = _read(path)
    _require_known_algorithm(about, path)
    try:
        layers, activation, slopes = _stock_layers(about, weights)
        widths = layer_widths(layers)
    except UNREADABLE as error:
        if not options.trust_pickle:
            raise InputError(
                f"{path} cannot be read without unpickling it, which can run any code: {str(error).rstrip('.')}. If "
                "you trust the file, pass --trust-pickle. A config has no such option: there, name as module:name what "
                "load_player(path, rules, trust_pickle=True) returns."
            ) from None
        require_extra("train", "Unpickling a Stable-Baselines3 model", "stable_baselines3")
        from .sb3_policy import unpickled_policy

        model = unpickled_policy(path, about, options)
    else:
        policy, keys = about["policy_class"]["__module__"], _observation_keys(about)
        call = _call_of(layers, activation, slopes, path)
        model = Model(
            [_Combined(call, keys) if keys else call],
            widths[0] - widths[-1] if keys else widths[0],
            widths[-1],
            can_sample=policy != _DQN,
            thread_safe=activation in _COMPILED_ACTIVATIONS,
            notes=() if policy == _MASKABLE else (MASKED_HERE,),
        )
    steps, run = about.get("num_timesteps"), training_run(about.get("seed"), about.get("start_time"))
    model = dataclasses.replace(model, training_steps=steps if isinstance(steps, int) else None, training_run=run)
    return as_trained(model, str(path), path.resolve(), training, options)


def _read(path: Path) -> tuple[dict[str, Any], bytes, Training]:
    require_file(path, "model", MAX_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_BYTES:  # an optimizer's state is in it
                raise InputError(f"it unpacks to more than {4 * MAX_BYTES >> 20} MB")
            first = archive.infolist()[0]  # in a model that is cut off, the zip that is found may be one within it
            if first.header_offset or not first.filename.endswith("/data.pkl"):
                about = {**parse_json(read_member(archive, "data"))}
                last = (_stored_array(about.get(key)) for key in ("_last_obs", "_last_original_obs"))
                return about, read_member(archive, "policy.pth"), Training("buffer_size" in about, *last)
    except UNREADABLE as error:
        raise InputError(f"{path} is cut off, too large, or not a Stable-Baselines3 model: {error}") from None
    raise InputError(
        f"{path} was written by torch.save, and does not say how to run the network. Load it into your module and "
        "name that as module:name, or export the module with torch.onnx.export."
    )


def _require_known_algorithm(about: dict[str, Any], path: Path) -> None:
    """So that nobody is told to unpickle a model that would then be refused."""
    policy, keys = about.get("policy_class"), _observation_keys(about)
    module = str(policy.get("__module__")) if isinstance(policy, dict) else ""
    is_other = module.startswith(("stable_baselines3.", "sb3_contrib.")) and module not in _STOCK_POLICIES
    if is_other or (keys is not None and sorted(keys) != [MASK, OBSERVATION]):
        raise InputError(
            f"{path} is not a model of PPO, A2C, DQN or MaskablePPO on flat observations or on those of "
            "mask_in_observation. Load it yourself, and wrap it in a function that returns its logits or Q-values."
        )


def _observation_keys(about: dict[str, Any]) -> list[str] | None:
    """None unless its observations are a dict."""
    space = about.get("observation_space")
    is_dict = isinstance(space, dict) and "spaces.dict" in str(space.get(":type:"))
    return _KEY_OF_SPACE.findall(str(space.get("spaces"))) if is_dict else None  # type: ignore[union-attr]


def _stored_array(entry: Any) -> np.ndarray | None:
    """Observations of any other kind belong to a policy that is refused later."""
    if not isinstance(entry, dict) or not ("ndarray" in entry[":type:"] or OBSERVATION in entry):
        return None
    folded = fold(base64.b64decode(entry[":serialized:"]))
    return as_array(folded[OBSERVATION] if isinstance(folded, dict) else folded)


def _stock_layers(about: Any, weights: bytes) -> tuple[list[Layer], str, Tensors]:
    """The layers that choose the action, the activation's name, and the activations' own weights by place.

    They come from the readable notes that SB3 writes beside its pickles.
    """
    options, policy = about.get("policy_kwargs", {}), about["policy_class"]["__module__"]
    if policy not in _STOCK_POLICIES:
        raise InputError("its policy is not a stock MlpPolicy of PPO, A2C, DQN or MaskablePPO")
    if options.get("features_extractor_class", _FLATTEN) not in (_FLATTEN, _COMBINE):
        raise InputError("it has a features extractor of its own")
    activation = "ReLU" if policy == _DQN else "Tanh"
    if "activation_fn" in options:
        if not (named := _ACTIVATION.fullmatch(options["activation_fn"])):
            raise InputError("its activation is not one of torch's")
        activation = named[1] or named[2]
    tensors = read_state_dict(weights)
    if not all(map((_DQN_TENSOR if policy == _DQN else _ACTOR_TENSOR).fullmatch, tensors)):
        raise InputError("its policy has layers that a stock MlpPolicy lacks")
    prefix = "q_net.q_net." if policy == _DQN else "mlp_extractor.policy_net."
    own = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    layers = [(own.pop(f"{place}.weight"), own.pop(f"{place}.bias")) for place in range(0, 2 * _biases(own), 2)]
    if policy != _DQN:
        layers.append((tensors["action_net.weight"], tensors["action_net.bias"]))
    if len(own) != (len(layers) - 1 if activation == "PReLU" else 0):
        raise InputError("its policy has layers that a stock MlpPolicy lacks")
    return layers, activation, own


def _biases(tensors: Tensors) -> int:
    return sum(name.endswith(".bias") for name in tensors)


def _call_of(layers: list[Layer], activation: str, slopes: Tensors, path: Path) -> Call:
    if activation in _COMPILED_ACTIVATIONS:
        return WithoutMasks(Network(layers, tanh=activation == "Tanh"))
    require_extra("train", f"A model with the activation {activation}", "torch")
    from .torch_module import TensorCall, sequential

    try:
        return TensorCall(sequential(layers, activation, slopes))
    except UNREADABLE as error:
        raise InputError(f"{path} is damaged, or this version of torch has no {activation}: {error}") from None
