"""Stable-Baselines3's models as players: one in memory, or the `.zip` that it saved.

A `.zip` with a stock MlpPolicy or MultiInputPolicy is read without unpickling and, with tanh or ReLU, without torch.
"""

from __future__ import annotations

import base64
import dataclasses
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from aggravation_env import InputError, Network, Rules
from aggravation_env.formats.checkpoint import MAX_BYTES, Layer, layer_widths
from aggravation_env.formats.model import Call, LoadOptions, Model, WithoutMasks, training_run
from aggravation_env.formats.tensor_file import Tensors
from aggravation_env.util.checks import blamed, raised
from aggravation_env.util.files import parse_json, require_file
from aggravation_env.util.imports import imported_modules, require_extra, search_working_folder

from .pickles import UNREADABLE, as_array, fold, read_member, read_state_dict
from .sb3_observations import MASK, OBSERVATION, Training, as_trained

_MASKED_HERE = "It was trained without action masks, and is masked here: it chooses among the legal actions only."
_UNKNOWN_KIND = (
    "is not a model of Stable-Baselines3's PPO, A2C, DQN or MaskablePPO on flat observations or on those of "
    "mask_in_observation. Load it yourself, and wrap it in a function that returns its logits or Q-values."
)
_TORCH_FILE = (
    "was written by torch.save, torch.jit.save or torch.export.save, and opening it can run any code. Load the module "
    "yourself and name it as module:name, or export it with torch.onnx.export."
)
_MASKABLE, _DQN = "sb3_contrib.common.maskable.policies", "stable_baselines3.dqn.policies"
_STOCK_POLICIES = _MASKABLE, _DQN, "stable_baselines3.common.policies"
_COMPILED_ACTIVATIONS = "Tanh", "ReLU"
_ACTOR_TENSOR = re.compile(r"(mlp_extractor\.(policy|value)_net\.\d+|action_net|value_net)\.(weight|bias)")
_DQN_TENSOR = re.compile(r"q_net(_target)?\.q_net\.\d+\.(weight|bias)")
_ACTIVATION = re.compile(r"<class 'torch\.nn\.modules\.(?:activation\.(\w+)|linear\.(Identity))'>")
_FLATTEN = "<class 'stable_baselines3.common.torch_layers.FlattenExtractor'>"
_COMBINE = _FLATTEN.replace("Flatten", "Combined")
_TORCH_ARCHIVE = re.compile(r"[^/]+/(data\.pkl|archive_format|version)")  # what `torch.save` and its like write
_POLICY_PARTS = ("policy_class", "policy_kwargs", "observation_space", "action_space")
_LAST_OBSERVATIONS = ("_last_obs", "_last_original_obs")


def rules_of(model: Any, may_default: bool) -> Rules | None:
    """The rules of a live model's environment. None if it has no environment, as after a plain `load`."""
    from stable_baselines3.common.vec_env import SubprocVecEnv

    if (env := model.get_env()) is None:
        return None
    try:
        # To be asked for an attribute that it lacks would end a worker process.
        may_ask = not isinstance(env.unwrapped, SubprocVecEnv) or all(env.env_method("has_wrapper_attr", "rules"))
        found = set(env.get_attr("rules")) if may_ask else set()
    except Exception:  # it is closed, or is another environment
        found = set()
    if len(found) == 1 and isinstance(rules := next(iter(found)), Rules):
        return rules
    if may_default:
        return None
    fault = "has games under different rules" if len(found) > 1 else "is closed, or does not tell its rules"
    raise InputError(
        f"The environment of this {type(model).__name__} {fault}. Give rules=, or a flag such as --players."
    )


def live_model(live: Any, name: str, rules: Rules, options: LoadOptions) -> Model:
    """A model in memory. Its player follows it as it learns on."""
    model, space = _policy_model(live.policy, live.policy_class, name), _main_part(live.observation_space)
    seen, original = (_main_part(vars(live).get(key)) for key in _LAST_OBSERVATIONS)
    training = Training(space.low, space.high, seen, original, hasattr(live, "buffer_size"))
    run = training_run(live.seed, live.start_time)
    model = dataclasses.replace(model, training_steps=live.num_timesteps, training_run=run)
    return as_trained(model, name, id(live), training, rules, options, live)


def load_zip(path: Path, rules: Rules, options: LoadOptions) -> Model:
    """A saved model. It is unpickled only if it cannot be read otherwise, and `trust_pickle` is set."""
    options.applied.add("trust_pickle")
    about, weights, keys, training = _read(path)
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
        model = _unpickled(path, about)
    else:
        policy, call = about["policy_class"]["__module__"], _call_of(layers, activation, slopes, path)
        model = Model(
            _Combined(call, keys or [OBSERVATION]) if keys or training.low.ndim > 1 else call,
            input_size=widths[0] - widths[-1] if keys else widths[0],
            actions=widths[-1],
            can_sample=policy != _DQN,
            thread_safe=activation in _COMPILED_ACTIVATIONS,
            notes=() if policy == _MASKABLE else (_MASKED_HERE,),
        )
    steps, run = about.get("num_timesteps"), training_run(about.get("seed"), about.get("start_time"))
    model = dataclasses.replace(model, training_steps=steps if isinstance(steps, int) else None, training_run=run)
    return as_trained(model, str(path), path.resolve(), training, rules, options)


def _main_part(value: Any) -> Any:
    """The part "observation" of a dict of observations or of spaces. Anything else as it is."""
    return value[OBSERVATION] if isinstance(value, dict | gymnasium.spaces.Dict) else value


def _read(path: Path) -> tuple[dict[str, Any], bytes, list[str], Training]:
    """A zip's readable notes, its policy's weights, the keys of its observations if they have any, and its training."""
    require_file(path, "model", MAX_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_BYTES:  # an optimizer's state is in it
                raise InputError(f"it unpacks to more than {4 * MAX_BYTES >> 20} MB")
            if archive.infolist()[0].header_offset:  # the zip that was found is one within a model that is cut off
                raise InputError("it has no end")
            is_torchs = any(map(_TORCH_ARCHIVE.fullmatch, archive.namelist()))
            about = {} if is_torchs else {**parse_json(read_member(archive, "data"))}
            if "policy.pth" in archive.namelist() and (known := _training_of(about)):
                return about, read_member(archive, "policy.pth"), *known
    except UNREADABLE as error:
        raise InputError(f"{path} is cut off, too large, or not a Stable-Baselines3 model: {error}") from None
    raise InputError(f"{path} {_TORCH_FILE if is_torchs else _UNKNOWN_KIND}")


def _training_of(about: dict[str, Any]) -> tuple[list[str], Training] | None:
    """None for another algorithm or other observations, so that nobody is told to unpickle a model that cannot play."""

    def folded(key: str) -> Any:
        return fold(base64.b64decode(about[key][":serialized:"])) if about.get(key) else None

    space, module = folded("observation_space"), about["policy_class"]["__module__"]
    parts = space.state.get("spaces", {})
    box = parts[OBSERVATION] if sorted(parts) == [MASK, OBSERVATION] else space
    is_other = module.startswith(("stable_baselines3.", "sb3_contrib.")) and module not in _STOCK_POLICIES
    if is_other or not box.is_a("Box"):
        return None
    seen, original = (last and as_array(_main_part(last)) for last in map(folded, _LAST_OBSERVATIONS))
    low, high = as_array(box.state["low"]), as_array(box.state["high"])
    return list(parts), Training(low, high, seen, original, "buffer_size" in about)


def _uncompiled(weights: dict[str, Any]) -> dict[str, Any]:
    """Weights under the names that they had before `torch.compile`."""
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in weights.items()}


def _stock_layers(about: Any, weights: bytes) -> tuple[list[Layer], str, Tensors]:
    """The layers that choose the action, the activation's name, and the activations' own weights by place."""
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
    tensors = _uncompiled(read_state_dict(weights))
    if not all(map((_DQN_TENSOR if policy == _DQN else _ACTOR_TENSOR).fullmatch, tensors)):
        raise InputError("its policy has layers that a stock MlpPolicy lacks")
    prefix = "q_net.q_net." if policy == _DQN else "mlp_extractor.policy_net."
    own = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    count = sum(name.endswith(".bias") for name in own)
    layers = [(own.pop(f"{place}.weight"), own.pop(f"{place}.bias")) for place in range(0, 2 * count, 2)]
    if policy != _DQN:
        layers.append((tensors["action_net.weight"], tensors["action_net.bias"]))
    if len(own) != (len(layers) - 1 if activation == "PReLU" else 0):
        raise InputError("its policy has layers that a stock MlpPolicy lacks")
    return layers, activation, own


def _call_of(layers: list[Layer], activation: str, slopes: Tensors, path: Path) -> Call:
    if activation in _COMPILED_ACTIVATIONS:
        return WithoutMasks(Network(layers, tanh=activation == "Tanh"))
    require_extra("train", f"A model with the activation {activation}", "torch")
    from .torch_module import TensorCall, sequential

    try:
        return TensorCall(sequential(layers, activation, slopes))
    except UNREADABLE as error:
        raise InputError(f"{path} is damaged, or this version of torch has no {activation}: {error}") from None


@dataclasses.dataclass(frozen=True)
class _Combined:
    """A MultiInputPolicy's layers take the parts of an observation side by side, in the order of its space."""

    call: Call
    keys: list[str]

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        parts = {OBSERVATION: observations, MASK: masks}
        return self.call(
            np.concatenate([parts[key].reshape(len(masks), -1) for key in self.keys], axis=1, dtype=np.float32), masks
        )


def _unpickled(path: Path, about: dict[str, Any]) -> Model:
    require_extra("train", "Unpickling a Stable-Baselines3 model", "stable_baselines3")
    import torch
    from stable_baselines3.common.save_util import load_from_zip_file

    search_working_folder()
    unneeded = dict.fromkeys(about.keys() - {*_POLICY_PARTS, "use_sde"})
    advice = "Your own classes must be in a module that is installed or in the working folder, as it was in training."
    with blamed(lambda error: InputError(f"Stable-Baselines3 cannot load {path}: it {raised(error)}. {advice}")):
        with path.open("rb") as file, warnings.catch_warnings():
            # SB3 would go on without what it cannot unpickle, and so build another network.
            warnings.filterwarnings("error", "Could not deserialize")
            data, weights, _ = load_from_zip_file(file, custom_objects=unneeded, device="cpu")
        kind, arguments, observations, actions = (dict(data or {})[key] for key in _POLICY_PARTS)
        with torch.random.fork_rng(devices=[]):
            policy = kind(observations, actions, lambda _: 0.0, **arguments)
        policy.load_state_dict(_uncompiled(weights["policy"]))  # type: ignore[arg-type]
    modules = {type(part).__module__ for part in policy.modules()}
    libraries = ("torch", "stable_baselines3", "sb3_contrib", "__main__")
    imported_modules.update(module for module in modules if module.partition(".")[0] not in libraries)
    return _policy_model(policy, kind, str(path))


def _policy_model(policy: Any, kind: type, name: str) -> Model:
    """A policy in memory, run by torch. `kind` is its class, which `torch.compile` would hide."""
    import torch

    from .torch_module import TensorCall, evaluating

    space, actions = policy.observation_space, policy.action_space
    has_masks = isinstance(space, gymnasium.spaces.Dict) and set(space) == {OBSERVATION, MASK}
    space = space[OBSERVATION] if has_masks else space
    is_q = hasattr(policy, "q_net")
    has_scores = is_q or (hasattr(policy, "get_distribution") and not hasattr(policy, "lstm_actor"))
    if not (isinstance(space, gymnasium.spaces.Box) and isinstance(actions, gymnasium.spaces.Discrete) and has_scores):
        raise InputError(f"{name} {_UNKNOWN_KIND}")
    call = TensorCall(policy, torch.float32 if has_masks else None, _scores)
    # A subclass may choose its action in a way of its own.
    inputs = np.random.default_rng(0).random((16, *space.shape), np.float32), np.ones((16, int(actions.n)), np.int8)
    with evaluating(policy):
        predicted = policy.predict(_inputs(*inputs[: 1 + has_masks]), deterministic=True)[0]
    scores = call(*inputs).cpu().numpy()
    if not np.allclose(scores[np.arange(len(scores)), predicted], scores.max(axis=1), atol=1e-4):
        raise InputError(f"{name} does not predict the action of its best logit. Wrap it in a function that predicts.")
    notes = () if any(base.__module__ == _MASKABLE for base in kind.__mro__) else (_MASKED_HERE,)
    return Model(call, input_size=space.low.size, actions=int(actions.n), can_sample=not is_q, notes=notes)


def _inputs(observations: Any, masks: Any = None) -> Any:
    return observations if masks is None else {OBSERVATION: observations, MASK: masks}


def _scores(policy: Any, *tensors: Any) -> Any:
    if hasattr(policy, "q_net"):
        return policy.q_net(_inputs(*tensors))
    return policy.get_distribution(_inputs(*tensors)).distribution.logits
