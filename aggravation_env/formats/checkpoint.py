"""Checkpoints: a network's weights, with the rules and the config that made them. The champions ship as such files.

The weights of a pooled network for many rules come in parts. Those that apply to some rules are added up.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib.resources
import itertools
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..rules import RULE_OPTIONS, Rules, stated_options
from ..util.checks import InputError, one_of, shown, whole_number
from ..util.files import PathLike, parse_json, require_file, require_version
from .model import training_run
from .rules import Varied, misfits, stored_rules
from .tensor_file import CHECKPOINT, TensorFile, Tensors, read_tensor_file, stated_in, write_tensor_file

FORMAT = 3  # a checkpoint that needs nothing of version 3 is written in 2, which earlier releases read too
MAX_BYTES = 512 << 20
MAX_WIDTH, MAX_LAYERS = 8192, 32
POLICY, VALUE, CUSTOM = KINDS = "policy", "value", "custom"  # only its algorithm knows a custom network's outputs
# Version 3 adds these to the description of a network.
OWN_OBSERVATION, IS_REPLY, PLAYED_BY = _SINCE_3 = "own_observation", "is_reply", "played_by"
IS_COALITION = "is_coalition"  # only beside IS_REPLY: each output is a side's chance when all others are against it
# The forms of a network. The first three are layers, which play without torch; a module needs the code that builds it.
LAYERS, MOVE_SCORER, POOLED, MODULE = FORMS = "layers", "move-scorer", "pooled", "module"
PROBE = "probe"  # the tensor of a user's network's outputs in some fixed positions, by which it is known again
MOVES_PROBE = f"{PROBE}.moves"  # likewise, the moves of a player that an algorithm supplies
RESUME = "resume."  # begins the names of the tensors that only training needs
_OBSERVATION_VERSIONS = {"values": 1}  # any other is 0
_FORMAT_1 = {POLICY: ("moves", MOVE_SCORER), VALUE: ("values", LAYERS)}  # it had one network of each kind

SHARED = "all"
LEAK = 0.1  # the units' slope below zero. With none, many in the narrow layers die in training.
FEWEST_HIDDEN = 4  # the marble, player and summary layers, and one for the context
_SEATING = ("players", "arms", "teams")

WEIGHTS = importlib.resources.files("aggravation_env") / "players" / "weights"
V1, V2 = "champion-v1", "champion-v2"
V1_FILES = {  # by the rules that each was trained for
    Rules(players=2): f"{V1}-two",
    Rules(players=4): f"{V1}-four",
    Rules(players=6): f"{V1}-six",
    Rules(players=4, teams=2): f"{V1}-teams",
}

Layer = tuple[np.ndarray, np.ndarray]  # weight [output, input] and bias, as torch has them


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A checkpoint in memory. `kind` is one of KINDS, and `observation` only a name, even if it is a user's."""

    kind: str
    rules: Rules
    observation: str
    network: dict[str, Any]  # its "form", its "name", and what else is needed to build it again
    tensors: Tensors
    steps: int
    config: dict[str, Any]  # what made it, the seed included
    resume: dict[str, Any] | None = None  # in a run's latest checkpoint: what training needs to go on
    exported_run: str | None = None  # in an export, which has no config: the `training_run` of its player
    graph: Callable[[np.ndarray], np.ndarray] | None = None  # in an export that is no plain layers: gives the logits

    @property
    def training_run(self) -> str | None:
        return self.exported_run or training_run(self.config.get("seed"))

    @property
    def has_users_network(self) -> bool:
        return PROBE in self.tensors

    @property
    def needs_code(self) -> bool:
        """Whether it plays only with a network, an observation or an algorithm of its user's."""
        is_users_module = self.has_users_network and self.network["form"] == MODULE
        return is_users_module or OWN_OBSERVATION in self.network or PLAYED_BY in self.network

    @property
    def is_reply(self) -> bool:
        """Whether it is a value network that has learned each side's chance against fixed opponents."""
        return self.network.get(IS_REPLY) is True

    @property
    def varied_rules(self) -> Varied:
        """The values that options of its rules took in training, if they changed from game to game."""
        return self.network.get("varied_rules", {})

    def weights_only(self) -> Checkpoint:
        """A copy without the optimizer's state and the games under way."""
        weights = {name: tensor for name, tensor in self.tensors.items() if not name.startswith(RESUME)}
        return dataclasses.replace(self, tensors=weights, resume=None)

    def layers(self) -> list[Layer]:
        """The layers of the network that plays; none if it is a module."""
        layers: list[Layer] = []
        while (name := f"{self.kind}.{len(layers)}") + ".weight" in self.tensors:
            layers.append((self.tensors[f"{name}.weight"], self.tensors.get(f"{name}.bias", np.empty(0))))
        return layers

    def pooled_layers(self, rules: Rules) -> list[Layer]:
        """A pooled network's layers for some rules. Each is the sum of the parts that apply."""
        layers: list[Layer] = []
        for layer in range(count_layers(self.tensors)):
            names = [part_name(part, layer) for part in parts_for(rules)]
            parts = [self.tensors[name] for name in names if name in self.tensors]
            if any(part.ndim != 2 or part.shape != parts[0].shape or not part.size for part in parts):
                raise InputError(f"The checkpoint is damaged: the parts of its layer {layer} are misshapen.")
            summed = sum(parts[1:], parts[0])
            layers.append((summed[:, :-1], summed[:, -1]))
        return layers

    def require_rules(self, name: str, rules: Rules) -> None:
        if options := misfits(rules, self.rules, self.varied_rules):
            varied = "".join(f", with {option} in {values}" for option, values in self.varied_rules.items())
            raise InputError(
                f"{name} was trained for {self.rules!r}{varied}, which does not fit {rules!r}: they differ in "
                f"{' and '.join(options)}. Use its own rules, or a checkpoint trained for these."
            )

    def save(self, path: PathLike) -> None:
        about = {
            "format": FORMAT if self.network.keys() & _SINCE_3 else 2,
            "kind": self.kind,
            "rules": stored_rules(self.rules),
            "encoding": encoding_of(self.observation),
            "network": self.network | _about_layers(self),
            "steps": self.steps,
            "config": self.config,
            "resume": self.resume,
        }
        write_tensor_file(path, CHECKPOINT, about, self.tensors)


def layer_widths(layers: Sequence[Layer]) -> list[int]:
    """The number of inputs and each layer's number of outputs. Layers that make no network are refused."""
    if not layers or any(weight.ndim != 2 or bias.shape != weight.shape[:1] for weight, bias in layers):
        raise InputError(
            "The layers are missing or misshapen: each is a weight [outputs, inputs] and a bias [outputs]."
        )
    widths = [layers[0][0].shape[1], *(len(bias) for _, bias in layers)]
    if any(weight.shape[1] != width for (weight, _), width in zip(layers, widths, strict=False)):
        raise InputError(f"The layers do not fit each other: their weights are {[w.shape for w, _ in layers]}.")
    if not 0 < min(widths) <= max(widths) <= MAX_WIDTH or len(layers) > MAX_LAYERS:
        raise InputError(f"A network may have {MAX_LAYERS} layers, each 1 to {MAX_WIDTH} wide.")
    if not all((np.abs(array) <= np.finfo(np.float32).max).all() for layer in layers for array in layer):
        raise InputError("The weights are not finite.")
    return widths


def parts_for(rules: Rules) -> list[str]:
    """A pooled network's parts for some rules: one for all rules, one for the seating, and one for each set option."""
    seating = ",".join(f"{option}={getattr(rules, option)}" for option in _SEATING)
    others = [f"{option}={value}" for option, value in stated_options(rules).items() if option not in _SEATING]
    return [SHARED, seating, *others]


def is_of_option(part: str) -> bool:
    """Whether a part belongs to one option, and not to all rules or to a seating."""
    return part != SHARED and part.partition("=")[0] not in _SEATING


def part_name(part: str, layer: int) -> str:
    """The name of one part's tensor for a layer: its weights, with its biases as a last column."""
    return f"parts.{part}.{layer}"


def count_layers(names: Container[str]) -> int:
    """How many layers a pooled network has, from the names of its tensors."""
    return next(layer for layer in itertools.count() if part_name(SHARED, layer) not in names)


def pooled_inputs(marble_row: int, player_row: int, hidden: Sequence[int]) -> list[int]:
    """How many inputs each layer has, the last included, given the `hidden` widths and the observation's."""
    return [marble_row, player_row + hidden[0], hidden[1], *(4 * width for width in hidden[2:-1]), hidden[-1]]


def encoding_of(observation: str) -> str:
    """An observation's name with its version, as files state it."""
    return f"{observation}-v{_OBSERVATION_VERSIONS.get(observation, 0)}"


def require_encoding(stated: object, observation: str) -> None:
    if stated != encoding_of(observation):
        raise InputError(f"its encoding is {shown(stated)}, and this release knows only {encoding_of(observation)}")


def layer_tensors(kind: str, layers: Sequence[Layer]) -> Tensors:
    """Layers under the names that `Checkpoint.layers` reads."""
    return {
        f"{kind}.{index}.{part}": array
        for index, layer in enumerate(layers)
        for part, array in zip(("weight", "bias"), layer, strict=True)
    }


def pooled_tensors(layers: Sequence[Layer]) -> Tensors:
    """Layers as the only part of a pooled network."""
    return {part_name(SHARED, index): np.column_stack(layer) for index, layer in enumerate(layers)}


def _about_layers(checkpoint: Checkpoint) -> dict[str, Any]:
    if checkpoint.network["form"] in (POOLED, MODULE):
        return {}
    return {"widths": layer_widths(checkpoint.layers()), "activation": "relu"}


def is_checkpoint(path: Path) -> bool:
    """Whether a file is one of our checkpoints, whatever it is called."""
    return path.is_file() and stated_in(path, CHECKPOINT) is not None


def rules_in(path: Path) -> Rules:
    """A checkpoint's rules, without reading its weights."""
    with contextlib.suppress(InputError, KeyError, TypeError, OSError):
        return Rules(**parse_json(stated_in(path, CHECKPOINT) or "")["rules"])
    return load_checkpoint(path).rules  # which says what is wrong with the file


def load_checkpoint(path: PathLike, limit: int = MAX_BYTES) -> Checkpoint:
    path = require_file(path, "checkpoint", limit)
    try:
        return _checked(read_tensor_file(path, CHECKPOINT))
    except (InputError, KeyError, TypeError) as error:
        reason = str(error).rstrip(".") if isinstance(error, InputError) else f"its metadata is damaged ({error!r})"
        raise InputError(f"Cannot use the checkpoint {path}: {reason}.") from None


def _checked(file: TensorFile) -> Checkpoint:
    about = file.about
    require_version(about.get("format"), FORMAT)
    kind, network = one_of("kind", about["kind"], KINDS), {**about["network"]}
    observation = str(about["encoding"]).rpartition("-v")[0]
    if about["format"] == 1:
        observation, network["form"] = _FORMAT_1[kind]
        network["name"] = MOVE_SCORER if kind == POLICY else "mlp"
    require_encoding(about["encoding"], observation)
    network.update(form=one_of("form of network", network["form"], FORMS), name=str(network["name"]))
    rules, steps = Rules(**about["rules"]), whole_number("steps", about["steps"], 0)
    checkpoint = Checkpoint(
        kind, rules, observation, network, file.tensors, steps, {**about["config"]}, about["resume"]
    )
    varied = checkpoint.varied_rules
    if not isinstance(varied, dict) or not all(key in RULE_OPTIONS and type(varied[key]) is list for key in varied):
        raise InputError("the rules that it lists are damaged")
    if kind == CUSTOM and PLAYED_BY not in network:
        raise InputError("it does not name the algorithm that plays it")
    if any(network[key] != value for key, value in _about_layers(checkpoint).items()):
        raise InputError("its layers are not those that its metadata lists")
    if not file.intact:
        raise InputError("it is damaged, for its checksum is wrong")
    return checkpoint


@dataclasses.dataclass(frozen=True)
class Chances:
    """From `States` to each side's chance of winning, by a network with logits in turn order from the side to roll."""

    logits: Callable[[np.ndarray], np.ndarray]
    observation: Any
    is_reply: bool = False

    def __call__(self, states: Any) -> np.ndarray:
        logits, sides = self.logits(states.observe(self.observation)), states.rules.sides
        # Sides first, since NumPy is slow along a short last axis.
        by_side = logits[np.arange(len(states)), (np.arange(sides)[:, None] - states.player) % sides]
        if self.is_reply:
            return (0.5 + 0.5 * np.tanh(by_side / 2)).T  # the logistic function, which cannot overflow this way
        odds = np.exp(by_side - by_side.max(axis=0))
        return (odds / odds.sum(axis=0)).T


@functools.cache
def champion_checkpoint(file: str) -> Checkpoint:
    with importlib.resources.as_file(WEIGHTS / f"{file}.safetensors") as path:
        return load_checkpoint(path)
