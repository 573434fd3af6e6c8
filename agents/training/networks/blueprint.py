"""How a run's network is built and checked, and how it goes into a checkpoint and comes out again.

A checkpoint holds weights and never code. Nothing here imports what it names: a user's module is built only by a
function that the user hands in.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from aggravation_env import InputError, Observation, Rules, States, observation_size
from aggravation_env.formats.checkpoint import (
    CUSTOM,
    IS_COALITION,
    IS_REPLY,
    LAYERS,
    MAX_BYTES,
    MAX_LAYERS,
    MAX_WIDTH,
    MODULE,
    MOVE_SCORER,
    OWN_OBSERVATION,
    PLAYED_BY,
    POLICY,
    POOLED,
    PROBE,
    VALUE,
    Checkpoint,
)
from aggravation_env.formats.fingerprints import observation_record
from aggravation_env.formats.rules import Varied, rule_sets
from aggravation_env.formats.tensor_file import Tensors
from aggravation_env.util.checks import blamed, one_of, raised, shown, whole_number
from aggravation_env.util.imports import import_name, is_import_path, name_of

from ...config.schema import NETWORKS
from ...identity import RECORDED, fixed_positions
from .shipped import ActorCritic, MoveScorer, Pooled, TrackNetwork, as_network, mlp

_PROBED = 16  # positions
_ROWS = 4096  # in one call of a module, which bounds its memory
_SIGNATURE = "A network is a function, or a class, that takes (rules, observation_size) and returns a torch.nn.Module."
_STORABLE = (torch.float32, torch.float64, torch.float16, torch.int64, torch.int32, torch.int8, torch.uint8, torch.bool)


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """All that is needed to build a network, as often as it is wanted."""

    kind: str  # POLICY, VALUE or CUSTOM
    rules: Rules
    observation: str | Observation
    name: str
    seed: int
    make: Callable[[Rules, int], Any] | None = None  # a user's function; None for a shipped network
    hidden: tuple[int, ...] = ()
    value_hidden: tuple[int, ...] = ()
    is_plain: bool = False  # a user's value network that the game's compiled layers can stand in for
    varied_rules: Varied = dataclasses.field(default_factory=dict)  # if any, the module is also given the rules
    is_reply: bool = False  # a value network that learns against opponents
    is_coalition: bool = False  # and does so in all seats but theirs
    played_by: str | None = None  # the name of an algorithm that supplies the player

    @functools.cached_property
    def rule_sets(self) -> list[Rules]:
        return rule_sets(self.rules, self.varied_rules)

    @functools.cached_property
    def own_observation(self) -> dict[str, Any] | None:
        """What checkpoints say of a user's observation."""
        if isinstance(self.observation, str):
            return None
        return observation_record(self.observation, self._positions()[RECORDED])

    @property
    def form(self) -> str:
        """How checkpoints hold the network. Every form but MODULE plays in compiled code, without torch."""
        if self.make:
            return LAYERS if self.is_plain else MODULE
        return {"mlp": LAYERS, "move-scorer": MOVE_SCORER, "pooled": POOLED}.get(self.name, MODULE)

    def build(self) -> nn.Module:
        """A new module with the same first weights each time, which shares none with any other."""
        module = self._seeded()
        if self.make and _tensors_of(module) & _tensors_of(self._seeded()):
            return self._users_code("could not be copied", copy.deepcopy, module)
        return module

    def with_weights(self, tensors: Tensors) -> nn.Module:
        """A new module, on the CPU. Equal shapes are not enough for a user's: it must give the stored outputs."""
        module = self.build()
        self.load_weights(module, tensors)
        if self.make and PROBE in tensors and not agree(self.probe(module), tensors[PROBE]):
            raise InputError(f"with the same weights, the network {self.name} gives other outputs than it did")
        return module.eval()

    def load_weights(self, module: nn.Module, tensors: Tensors) -> None:
        """Raises `InputError` with a reason, which the caller puts after the weights' name."""
        names, state = self._stored_names(module), module.state_dict()
        wanted = {stored: tuple(state[name].shape) for name, stored in names.items()}
        found = {name: tensor.shape for name, tensor in tensors.items() if not name.startswith(PROBE)}
        for name in [*wanted, *found]:
            if wanted.get(name) != found.get(name):
                there, here = (shapes.get(name, "missing") for shapes in (found, wanted))
                raise InputError(f"{name} is {there} in the checkpoint, and {here} in the network {self.name}")
        state = {name: torch.tensor(tensors[stored]) for name, stored in names.items()}
        module.load_state_dict(state | {name: state[name] / scale for name, scale in _scales(module).items()})

    def weights_of(self, module: nn.Module) -> Tensors:
        state = module.state_dict()
        weights = {stored: as_array(state[name]) for name, stored in self._stored_names(module).items()}
        for name, scale in _scales(module).items():
            weights[name] *= scale
        return weights

    def checkpoint(self, module: nn.Module, steps: int, config: dict[str, Any]) -> Checkpoint:
        tensors = self.weights_of(module)
        network: dict[str, Any] = {"form": self.form, "name": self.name, "seed": self.seed}
        if self.varied_rules:
            network["varied_rules"] = {option: list(values) for option, values in self.varied_rules.items()}
        special = {
            OWN_OBSERVATION: self.own_observation,
            IS_REPLY: self.is_reply,
            PLAYED_BY: self.played_by,
            IS_COALITION: self.is_coalition,
        }
        network |= {key: value for key, value in special.items() if value}
        if self.make:
            tensors[PROBE] = self.probe(self.with_weights(tensors))
        else:
            network |= {"hidden": self.hidden, "value_hidden": self.value_hidden}
        return Checkpoint(self.kind, self.rules, str(self.observation), network, tensors, steps, config)

    def _stored_names(self, module: nn.Module) -> dict[str, str]:
        """For each entry of the module's `state_dict`, its name in a checkpoint."""
        names = list(module.state_dict())
        if self.form == MODULE:
            return {name: f"module.{name}" for name in names}
        if self.kind == VALUE and self.form == LAYERS:
            return {name: f"{VALUE}.{index // 2}.{name.rpartition('.')[2]}" for index, name in enumerate(names)}
        return {name: name for name in names}

    def _seeded(self) -> nn.Module:
        size = observation_size(self.rules, self.observation)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            if not self.make:
                return self._shipped(size)
            if isinstance(self.make, nn.Module) or not callable(self.make):
                raise InputError(f"The network {self.name} is an object, and not what builds one. {_SIGNATURE}")
            module = self._users_code(f"could not be built. {_SIGNATURE} It", self.make, self.rules, size)
            if not isinstance(module, nn.Module):
                raise InputError(f"The network {self.name} returned {shown(module)}. {_SIGNATURE}")
            if any(map(nn.parameter.is_lazy, module.state_dict(keep_vars=True).values())):
                self._outputs(module.eval(), 2)  # a lazy layer makes its weights at its first call
            return module

    def _shipped(self, size: int) -> nn.Module:
        if self.name == "track":
            return TrackNetwork(self.rules, self.hidden, self.value_hidden)
        if self.name == "move-scorer":
            return MoveScorer(self.rules, self.hidden, self.value_hidden)
        if self.name == POOLED:
            return Pooled(self.rules, self.hidden, self.rule_sets)
        if self.kind == VALUE:
            layers = mlp([size, *self.hidden, self.rules.sides])
            return layers if isinstance(self.observation, str) else nn.Sequential(nn.Flatten(), layers)
        return ActorCritic(size, self.rules.num_actions, self.hidden, self.value_hidden)

    def for_rules(self, module: nn.Module, rules: Rules) -> nn.Module:
        """The module as a function of observations alone."""
        return _WithRules(module, rules) if self.varied_rules else module

    def _users_code(self, failure: str, function: Callable[..., Any], *arguments: Any) -> Any:
        with blamed(lambda error: InputError(f"The network {self.name} {failure} {raised(error)}.")):
            return function(*arguments)

    def _positions(self) -> States:
        return fixed_positions(self.rules).before_roll() if self.kind == VALUE else fixed_positions(self.rules)

    def _observations(self, count: int) -> np.ndarray:
        return self._positions()[:count].observe(self.observation)

    def _outputs(self, module: nn.Module, count: int) -> list[torch.Tensor]:
        """The module's outputs for `count` fixed positions, if they have the right shapes."""
        inputs = torch.from_numpy(self._observations(count))
        also = f" and, since it is trained for many rules, {self.rules!r}" if self.varied_rules else ""
        failure = f'was given "{self.observation}" observations of shape {tuple(inputs.shape)}{also}, and'
        found = self._users_code(failure, self.for_rules(module, self.rules), inputs)
        if not np.array_equal(inputs.detach(), self._observations(count)):
            raise InputError(f"The network {self.name} changes its input, which is used again. Make it work on a copy.")
        if self.kind == CUSTOM:
            parts = (
                found.values() if isinstance(found, Mapping) else found if isinstance(found, tuple | list) else [found]
            )
            if not parts or not all(torch.is_tensor(part) and part.shape[:1] == (count,) for part in parts):
                raise InputError(
                    f"For {count} observations, the network {self.name} must return a tensor with {count} rows, or a "
                    f"tuple or a dict of them, but it returned {_described(found)}."
                )
            return [part.reshape(count, -1) for part in parts]
        if self.kind == POLICY:
            wanted, shapes = "logits and values", [(count, self.rules.num_actions), (count,)]
            outputs = list(found) if isinstance(found, tuple | list) else [found]
        else:
            wanted, shapes, outputs = "one tensor of logits, for each side,", [(count, self.rules.sides)], [found]
        if [tuple(output.shape) if torch.is_tensor(output) else None for output in outputs] != shapes:
            raise InputError(
                f"For {count} observations of {self.rules!r}, the network {self.name} must return {wanted} of shape "
                f"{' and '.join(map(str, shapes))}, but it returned {_described(found)}."
            )
        return outputs

    def probe(self, module: nn.Module, seed: int = 0) -> np.ndarray:
        """What a module on the CPU puts out in some fixed positions."""
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return torch.column_stack(self._outputs(module.eval(), _PROBED)).float().numpy()

    def checked(self) -> Blueprint:
        """Refuse a user's network that could not be trained or stored, and find out whether it is plain layers."""
        module = self.build()
        for name, tensor in module.state_dict().items():
            if not torch.is_tensor(tensor) or tensor.dtype not in _STORABLE or tensor.layout != torch.strided:
                raise InputError(f"A checkpoint cannot hold {name} of the network {self.name}. Use float32 tensors.")
        if sum(tensor.nbytes for tensor in module.state_dict().values()) > MAX_BYTES - (1 << 20):
            raise InputError(f"The network {self.name} is larger than a checkpoint's limit of {MAX_BYTES >> 20} MB.")
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            self._outputs(module.eval(), 1)  # where a careless squeeze() shows
            outputs = self._outputs(module.train(), 13)  # no number of sides or actions, so a transpose shows
            if any(output.dtype != torch.float32 or output.isnan().any() for output in outputs):
                raise InputError(f"The network {self.name} must return float32 numbers, and no NaN.")
            if not any(output.requires_grad for output in (outputs if self.kind == CUSTOM else outputs[:1])):
                raise InputError(f"The logits of the network {self.name} depend on no weight that can be trained.")
            self._users_code("has no gradient: backward()", sum(output.sum() for output in outputs).backward)  # type: ignore[union-attr]
        for rules in _one_of_each_shape(self.rule_sets):
            dataclasses.replace(self, rules=rules).probe(module)
        outputs_now, rebuilt = self.probe(module), self.build()
        rebuilt.load_state_dict(module.state_dict())
        if not agree(self.probe(rebuilt), outputs_now):
            raise InputError(
                f"The network {self.name} keeps something outside its state_dict, so no checkpoint could restore it. "
                "Hold that in a parameter or a persistent buffer."
            )
        if not agree(self.probe(module, seed=1), outputs_now):
            warnings.warn(
                f"The network {self.name} is random in evaluation mode, so its results will not repeat. If it calls "
                "dropout(), pass training=self.training.",
                stacklevel=2,
            )
        # Its outputs are compared too, since a hook can change what a layer does.
        layers = as_network(module) if self.kind == VALUE and not self.played_by else None
        is_plain = layers is not None and agree(layers(self._observations(_PROBED)), outputs_now)
        return dataclasses.replace(self, is_plain=is_plain)


def agree(outputs: np.ndarray, others: np.ndarray) -> bool:
    """Whether two outputs are equal but for rounding, which differs between machines."""
    return outputs.shape == others.shape and np.allclose(outputs, others, rtol=1e-3, atol=1e-4)


def as_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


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


def users_function(network: Any) -> tuple[str, Any]:
    """The name and the function of a network that a user gives as a function or as `module:name`."""
    if not isinstance(network, str):
        return name_of(network), network
    if not is_import_path(network):
        raise InputError(f"The network {network!r} is not module:name. Write nets:make for make() in nets.py.")
    return network, import_name(network)


def load_module(checkpoint: Checkpoint, name: str, networks: Sequence[Any], rules: Rules, observation: Any) -> Logits:
    blueprint, module = module_of(checkpoint, name, networks, observation)
    return Logits(blueprint.for_rules(module, rules), checkpoint.kind)


def module_of(
    checkpoint: Checkpoint, name: str, networks: Sequence[Any], observation: Any
) -> tuple[Blueprint, nn.Module]:
    """The torch module of a checkpoint. Of the user's `networks`, it is the one that gives the stored outputs."""
    faults = []
    for blueprint in _blueprints(checkpoint, name, networks, observation):
        try:
            return blueprint, blueprint.with_weights(checkpoint.tensors)
        except InputError as error:
            faults.append(str(error).rstrip("."))
    raise InputError(
        f"{name} was trained with the network {checkpoint.network['name']!r}, and this is not the same: "
        f"{'; '.join(faults)}. Give the network as it was in training."
    )


def _blueprints(checkpoint: Checkpoint, name: str, networks: Sequence[Any], observation: Any) -> list[Blueprint]:
    about = checkpoint.network
    seed = whole_number("The checkpoint's seed", about.get("seed"), 0, 2**63)
    fixed = checkpoint.kind, checkpoint.rules, observation
    blueprint = Blueprint(*fixed, about["name"], seed, varied_rules=checkpoint.varied_rules)
    if not checkpoint.has_users_network:
        one_of("shipped network", blueprint.name, NETWORKS if PLAYED_BY in about else ["track"])
        hidden = _widths(about.get("hidden"))
        value_hidden = _widths(about.get("value_hidden")) if checkpoint.kind == POLICY else ()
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


class _WithRules(nn.Module):
    def __init__(self, module: nn.Module, rules: Rules) -> None:
        super().__init__()
        self.module, self.rules = module, rules

    def forward(self, observations: torch.Tensor) -> Any:
        return self.module(observations, self.rules)


def _scales(module: nn.Module) -> dict[str, float]:
    return module.scales() if isinstance(module, Pooled) else {}


def _one_of_each_shape(many: list[Rules]) -> list[Rules]:
    """One set of rules for each size of inputs and outputs."""
    return list({(rules.players, rules.sides, rules.arms, rules.marbles): rules for rules in many}.values())


def _tensors_of(module: nn.Module) -> set[int]:
    return set(map(id, itertools.chain(module.parameters(), module.buffers())))


def _described(found: Any) -> str:
    if isinstance(found, tuple | list):
        return f"a {type(found).__name__} of " + " and ".join(map(_described, found))
    return f"a tensor {tuple(found.shape)}" if torch.is_tensor(found) else f"a {type(found).__name__}"
