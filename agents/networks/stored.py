"""From a module to a checkpoint, and back. A checkpoint holds weights and never code, and nothing here imports what
it names: a user's module is built only by a function that the user hands in.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from aggravation_env import InputError, Rules
from aggravation_env.common.checkpoint import (
    LAYERS,
    MAX_BYTES,
    MAX_LAYERS,
    MAX_WIDTH,
    MODULE,
    MOVE_SCORER,
    POLICY,
    POOLED,
    PROBE,
    VALUE,
    Checkpoint,
)
from aggravation_env.common.checks import one_of, whole_number
from aggravation_env.common.imports import import_name, is_import_path, name_of
from aggravation_env.common.tensor_file import Tensors

from .blueprint import Blueprint, agree
from .pooled import Pooled

_ROWS = 4096  # in one call of a module, which bounds its memory


@dataclasses.dataclass(frozen=True)
class Logits:
    """A module as a function of NumPy observations, for play."""

    module: nn.Module
    kind: str
    device: torch.device | str = "cpu"

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if self.module.training:
            self.module.eval()
        with torch.no_grad():
            outputs = [self.module(rows.to(self.device)) for rows in torch.from_numpy(observations).split(_ROWS)]
            return torch.cat([output[0] if self.kind == POLICY else output for output in outputs]).cpu().numpy()


def form_of(blueprint: Blueprint) -> str:
    if blueprint.make:  # a user's plain layers play as the champion's do: in compiled code, and without the user's
        return LAYERS if blueprint.is_plain else MODULE
    return {"mlp": LAYERS, "move-scorer": MOVE_SCORER, "pooled": POOLED}.get(blueprint.name, MODULE)


def _stored_names(blueprint: Blueprint, module: nn.Module) -> dict[str, str]:
    """For each entry of the module's `state_dict`, its name in a checkpoint."""
    names = list(module.state_dict())
    if form_of(blueprint) == MODULE:
        return {name: f"module.{name}" for name in names}
    if blueprint.kind == VALUE and form_of(blueprint) == LAYERS:
        return {name: f"{VALUE}.{index // 2}.{name.rpartition('.')[2]}" for index, name in enumerate(names)}
    return {name: name for name in names}


def _scales(module: nn.Module) -> dict[str, float]:
    return module.scales() if isinstance(module, Pooled) else {}


def as_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


def weights_of(blueprint: Blueprint, module: nn.Module) -> Tensors:
    state = module.state_dict()
    weights = {stored: as_array(state[name]) for name, stored in _stored_names(blueprint, module).items()}
    for name, scale in _scales(module).items():
        weights[name] *= scale
    return weights


def checkpoint_of(blueprint: Blueprint, module: nn.Module, steps: int, config: dict[str, Any]) -> Checkpoint:
    tensors = weights_of(blueprint, module)
    network = {"form": form_of(blueprint), "name": blueprint.name, "seed": blueprint.seed}
    if blueprint.varied_rules:
        network["varied_rules"] = {option: list(values) for option, values in blueprint.varied_rules.items()}
    if blueprint.make:
        tensors[PROBE] = blueprint.probe(with_weights(blueprint, tensors))
    else:
        network |= {"hidden": blueprint.hidden, "value_hidden": blueprint.value_hidden}
    return Checkpoint(blueprint.kind, blueprint.rules, blueprint.observation, network, tensors, steps, config)


def load_weights(blueprint: Blueprint, module: nn.Module, tensors: Tensors) -> None:
    """Raises `InputError` with a reason, which the caller puts after the weights' name."""
    names, state = _stored_names(blueprint, module), module.state_dict()
    wanted = {stored: tuple(state[name].shape) for name, stored in names.items()}
    found = {name: tensor.shape for name, tensor in tensors.items() if name != PROBE}
    for name in [*wanted, *found]:
        if wanted.get(name) != found.get(name):
            there, here = (shapes.get(name, "missing") for shapes in (found, wanted))
            raise InputError(f"{name} is {there} in the checkpoint, and {here} in the network {blueprint.name}")
    state = {name: torch.tensor(tensors[stored]) for name, stored in names.items()}
    module.load_state_dict(state | {name: state[name] / scale for name, scale in _scales(module).items()})


def with_weights(blueprint: Blueprint, tensors: Tensors) -> nn.Module:
    """A new module, on the CPU. A user's must put out what the stored one did: equal shapes do not make it the same."""
    module = blueprint.build()
    load_weights(blueprint, module, tensors)
    if blueprint.make and PROBE in tensors and not agree(blueprint.probe(module), tensors[PROBE]):
        raise InputError(f"with the same weights, the network {blueprint.name} gives other outputs than it did")
    return module.eval()


def users_function(network: Any) -> tuple[str, Any]:
    """The name and the function of a network that a user gives as a function or as `module:name`."""
    if not isinstance(network, str):
        return name_of(network), network
    if not is_import_path(network):
        raise InputError(f"The network {network!r} is not module:name. Write nets:make for make() in nets.py.")
    return network, import_name(network)


def load_module(checkpoint: Checkpoint, name: str, networks: Sequence[Any], rules: Rules) -> Logits:
    """The loader that `pyproject.toml` announces to the resolver."""
    faults = []
    for blueprint in _blueprints(checkpoint, name, networks):
        try:
            return Logits(blueprint.for_rules(with_weights(blueprint, checkpoint.tensors), rules), checkpoint.kind)
        except InputError as error:
            faults.append(str(error).rstrip("."))
    raise InputError(
        f"{name} was trained with the network {checkpoint.network['name']!r}, and this is not the same: "
        f"{'; '.join(faults)}. Give the network as it was in training."
    )


def _blueprints(checkpoint: Checkpoint, name: str, networks: Sequence[Any]) -> list[Blueprint]:
    about = checkpoint.network
    seed = whole_number("The checkpoint's seed", about.get("seed"), 0, 2**63)
    blueprint = Blueprint(
        checkpoint.kind,
        checkpoint.rules,
        checkpoint.observation,
        about["name"],
        seed,
        varied_rules=checkpoint.varied_rules,
    )
    if not checkpoint.has_users_network:
        one_of("shipped network", blueprint.name, ["track"])
        hidden, value_hidden = _widths(about.get("hidden")), _widths(about.get("value_hidden"))
        return [dataclasses.replace(blueprint, hidden=hidden, value_hidden=value_hidden)]
    if not networks:
        flag = blueprint.name if is_import_path(blueprint.name) else "MODULE:NAME"
        raise InputError(
            f"{name} was trained with a network of its user's own, {blueprint.name!r}, and a checkpoint never "
            f"imports code. If you trust that code, name it: --network {flag}, load_player(..., network=...), or "
            f'in a config {{ player = "...", network = "{flag}" }}.'
        )
    return [dataclasses.replace(blueprint, name=label, make=make) for label, make in map(users_function, networks)]


def _widths(stated: Any) -> tuple[int, ...]:
    """Widths from a file, which must not make us build something larger than any checkpoint."""
    listed = stated if isinstance(stated, list | tuple) and 0 < len(stated) <= MAX_LAYERS else [stated]
    widths = tuple(whole_number("A width in the checkpoint", width, 1, MAX_WIDTH) for width in listed)
    if 4 * sum(width * width for width in widths) > MAX_BYTES:
        raise InputError("The checkpoint is damaged: its network is too large.")
    return widths
