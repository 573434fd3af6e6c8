"""Checkpoints: a network's weights, with the rules and the config that made them."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..rules import RULE_OPTIONS, Rules
from .checks import InputError, one_of, whole_number
from .files import PathLike, parse_json, require_file, require_version
from .models import training_run
from .pooled import SHARED, count_layers, part_name, parts_for
from .stored_rules import stored_rules
from .tensor_file import CHECKPOINT, TensorFile, Tensors, read_tensor_file, stated_in, write_tensor_file
from .varied_rules import Varied, misfits

FORMAT = 2
MAX_BYTES = 512 << 20
MAX_WIDTH, MAX_LAYERS = 8192, 32
POLICY, VALUE = "policy", "value"
# The forms of a network. The first three are layers, which play without torch; a module needs the code that builds it.
LAYERS, MOVE_SCORER, POOLED, MODULE = FORMS = "layers", "move-scorer", "pooled", "module"
PROBE = "probe"  # the tensor of a user's network's outputs in some fixed positions, by which it is known again
RESUME = "resume."  # begins the names of the tensors that only training needs
_OBSERVATION_VERSIONS = {"values": 1}  # any other is 0
_FORMAT_1 = {POLICY: ("moves", MOVE_SCORER), VALUE: ("values", LAYERS)}  # it had one network of each kind
BEST, LATEST, HISTORY, REPORT = "best.safetensors", "latest.safetensors", "checkpoints", "report.json"  # of a run
SWEEP = "sweep.json"

Layer = tuple[np.ndarray, np.ndarray]  # weight [output, input] and bias, as torch has them


def layer_widths(layers: Sequence[Layer]) -> list[int]:
    """The number of inputs and each layer's number of outputs, if the layers make a network."""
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


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    kind: str
    rules: Rules
    observation: str
    network: dict[str, Any]  # its "form", its "name", and what else is needed to build it again
    tensors: Tensors
    steps: int
    config: dict[str, Any]  # what made it, the seed included
    resume: dict[str, Any] | None = None  # in a run's latest checkpoint: what training needs to go on
    exported_run: str | None = None  # in an export, which has no config: the `training_run` of its player

    @property
    def training_run(self) -> str | None:
        return self.exported_run or training_run(self.config.get("seed"))

    @property
    def has_users_network(self) -> bool:
        return PROBE in self.tensors

    @property
    def varied_rules(self) -> Varied:
        """The values that options of its rules took in training, if they changed from game to game."""
        return self.network.get("varied_rules", {})

    def weights_only(self) -> Checkpoint:
        """Without what only training needs."""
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
            "format": FORMAT,
            "kind": self.kind,
            "rules": stored_rules(self.rules),
            "encoding": encoding_of(self.observation),
            "network": self.network | _about_layers(self),
            "steps": self.steps,
            "config": self.config,
            "resume": self.resume,
        }
        write_tensor_file(path, CHECKPOINT, about, self.tensors)


def encoding_of(observation: str) -> str:
    """An observation's name with its version, as files state it."""
    return f"{observation}-v{_OBSERVATION_VERSIONS.get(observation, 0)}"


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
    """By its metadata, whatever the file is called."""
    return path.is_file() and stated_in(path, CHECKPOINT) is not None


def checkpoint_in(path: Path) -> Path:
    """The file that `path` stands for: itself, or a run folder's best checkpoint."""
    if not path.is_dir():
        return path
    for name in (BEST, LATEST):
        if (path / name).is_file():
            return path / name
    raise InputError(f"{path} has no {BEST} or {LATEST}. Name a run folder of `aggravation train`, or a file.")


class Unfinished(NamedTuple):
    """How far a run got that was cut off, or is still under way."""

    steps: int
    planned_steps: int

    @property
    def note(self) -> str:
        if self.steps >= self.planned_steps:
            return f"Its run is not finished: after all {self.steps:,} steps, it has yet to choose its best checkpoint."
        return f"Its run is not finished: it has done {self.steps:,} of {self.planned_steps:,} steps."


def unfinished_run(path: Path, checkpoint: Checkpoint) -> Unfinished | None:
    """For a run's latest or best checkpoint, read from `path`. Any other is of the step that it was asked for."""
    with contextlib.suppress(OSError, InputError, KeyError, TypeError):  # nothing tells how the run went
        if checkpoint.resume:
            found, has_ended = Unfinished(checkpoint.steps, checkpoint.config["steps"]), True
        elif path.name == BEST:
            latest = parse_json(stated_in(path.with_name(LATEST), CHECKPOINT) or "")
            found, playoff = Unfinished(latest["steps"], latest["config"]["steps"]), latest["resume"].get("playoff")
            has_ended = path.with_name(REPORT).exists() or bool(playoff and playoff["steps"] == found.steps)
        else:
            return None
        return None if found.steps >= found.planned_steps and has_ended else found
    return None


def runs_of_sweep(folder: Path) -> list[Path]:
    """The run folders of a sweep, or of one setting of its grid, by setting and by seed. Empty for other paths."""
    patterns = ("seed-*/", "*/seed-*/") if (folder / SWEEP).is_file() else ("seed-*/",)
    found = [run for pattern in patterns for run in folder.glob(pattern) if run.name[5:].isdecimal()]
    return [] if (folder / LATEST).is_file() else sorted(found, key=lambda run: (run.parent, int(run.name[5:])))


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
    kind, network = one_of("kind", about["kind"], (POLICY, VALUE)), {**about["network"]}
    observation = str(about["encoding"]).rpartition("-v")[0]
    if about["format"] == 1:
        observation, network["form"] = _FORMAT_1[kind]
        network["name"] = MOVE_SCORER if kind == POLICY else "mlp"
    one_of("encoding", about["encoding"], [encoding_of(observation)])
    network.update(form=one_of("form of network", network["form"], FORMS), name=str(network["name"]))
    rules, steps = Rules(**about["rules"]), whole_number("steps", about["steps"], 0)
    checkpoint = Checkpoint(
        kind, rules, observation, network, file.tensors, steps, {**about["config"]}, about["resume"]
    )
    varied = checkpoint.varied_rules
    if not isinstance(varied, dict) or not all(key in RULE_OPTIONS and type(varied[key]) is list for key in varied):
        raise InputError("the rules that it lists are damaged")
    if any(network[key] != value for key, value in _about_layers(checkpoint).items()):
        raise InputError("its layers are not those that its metadata lists")
    if not file.intact:
        raise InputError("it is damaged, for its checksum is wrong")
    return checkpoint
