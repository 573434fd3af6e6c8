"""The ONNX files that `export` writes: their metadata, and the graphs of our networks, made without torch.

An exported file is known again by these graphs, so they never change.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from aggravation_env import OBSERVATION_NAMES, InputError, Rules, observation_layout, observation_size
from aggravation_env.formats.checkpoint import (
    FORMS,
    IS_COALITION,
    IS_REPLY,
    LEAK,
    MOVE_SCORER,
    OWN_OBSERVATION,
    POLICY,
    POOLED,
    SHARED,
    VALUE,
    Checkpoint,
    count_layers,
    encoding_of,
    part_name,
    require_encoding,
)
from aggravation_env.formats.rules import stored_rules
from aggravation_env.util.checks import one_of, whole_number
from aggravation_env.util.files import parse_json, require_version

FORMAT = 2  # an export that has no `_NETWORK_KEY` is written in 1, which earlier releases read too
_VERSION_KEY, _RUN_KEY, _NETWORK_KEY = "aggravation_format", "training_run", "network"
INPUT, OUTPUT = "observations", "logits"
_OPSET, _IR_VERSION = 18, 8


def describe(model: onnx.ModelProto, checkpoint: Checkpoint) -> None:
    """Write the metadata that makes a player of a graph."""
    model.producer_name = "aggravation-env"
    network = _special(checkpoint.network)
    about = {
        _VERSION_KEY: str(FORMAT if network else 1),
        "rules": json.dumps(stored_rules(checkpoint.rules)),
        "observation": checkpoint.observation,
        "encoding": encoding_of(checkpoint.observation),
        "kind": checkpoint.kind,
        "form": checkpoint.network["form"],
        "steps": str(checkpoint.steps),
        "crc32": _checksum(model),
    }
    about |= {_NETWORK_KEY: json.dumps(network)} if network else {}
    helper.set_model_props(model, about | ({_RUN_KEY: checkpoint.training_run} if checkpoint.training_run else {}))


def description_of(model: onnx.ModelProto) -> Checkpoint | None:
    """A checkpoint without weights, or None for a model of another program. Raises with a reason."""
    about = {entry.key: entry.value for entry in model.metadata_props}
    if _VERSION_KEY not in about:
        return None
    require_version(parse_json(about[_VERSION_KEY]), FORMAT)
    observation, network = about["observation"], _special(parse_json(about.get(_NETWORK_KEY, "{}")))
    require_encoding(about["encoding"], observation)
    if OWN_OBSERVATION not in network:
        one_of("observation", observation, OBSERVATION_NAMES)
    if about.get("crc32") not in (None, _checksum(model)):
        raise InputError("its weights are damaged. If you changed them on purpose, remove crc32 from its metadata")
    kind, form = one_of("kind", about["kind"], (POLICY, VALUE)), one_of("form of network", about["form"], FORMS)
    steps = whole_number("steps", parse_json(about["steps"]), 0)
    rules = Rules(**parse_json(about["rules"]))
    return Checkpoint(
        kind, rules, observation, network | {"form": form}, {}, steps, {}, exported_run=about.get(_RUN_KEY)
    )


def _special(network: dict[str, Any]) -> dict[str, Any]:
    """What an export keeps of a checkpoint's description of its network."""
    return {key: network[key] for key in (OWN_OBSERVATION, IS_REPLY, IS_COALITION) if key in network}


def _checksum(model: onnx.ModelProto) -> str:
    checksum = 0
    for tensor in sorted(model.graph.initializer, key=lambda tensor: tensor.name):
        checksum = zlib.crc32(numpy_helper.to_array(tensor).tobytes(), checksum)
    return str(checksum)


class _Graph:
    """The nodes and constants of a graph that is being built. Each method returns the name of what it adds."""

    def __init__(self) -> None:
        self.nodes, self.constants = list[onnx.NodeProto](), dict[str, np.ndarray]()

    def add(self, operation: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operation, inputs, [f"step_{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, name: str, array: Iterable[int] | np.ndarray) -> str:
        self.constants[name] = array if isinstance(array, np.ndarray) else np.array(array, np.int64)
        return name

    def numbers(self, array: Iterable[int] | np.ndarray) -> str:
        return self.constant(f"numbers_{len(self.constants)}", np.asarray(array, np.int64))


def model_of_layers(checkpoint: Checkpoint) -> onnx.ModelProto:
    """The graph of a checkpoint that is plain layers, a move scorer, or a pooled network with only its shared part."""
    rules, graph, is_own = checkpoint.rules, _Graph(), OWN_OBSERVATION in checkpoint.network
    (_add_pooled if checkpoint.network["form"] == POOLED else _add_plain)(graph, checkpoint)
    graph.nodes[-1].output[0] = OUTPUT
    sizes = (
        checkpoint.layers()[0][0].shape[1] if is_own else observation_size(rules, checkpoint.observation),
        rules.num_actions if checkpoint.kind == POLICY else rules.sides,
    )
    given, found = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", size])
        for name, size in zip((INPUT, OUTPUT), sizes, strict=True)
    )
    tensors = [numpy_helper.from_array(array, name) for name, array in graph.constants.items()]
    whole = helper.make_graph(graph.nodes, "aggravation", [given], [found], tensors)
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)


def _add_plain(graph: _Graph, checkpoint: Checkpoint) -> None:
    rules, layers, is_scorer = checkpoint.rules, checkpoint.layers(), checkpoint.network["form"] == MOVE_SCORER
    add, constant, last = graph.add, graph.constant, INPUT
    if is_scorer:  # a row for each action, legal or not: its move's features, then the standings
        layout = observation_layout(rules, "moves")
        columns = np.arange(observation_size(rules, "moves"), dtype=np.int64)
        standings = np.tile(columns[layout["standings"].slice], (rules.num_actions, 1))
        last = add("Gather", last, constant("columns", np.hstack([layout["moves"].of(columns), standings])), axis=1)
        last = add("Reshape", last, constant("one_row_a_move", [-1, layers[0][0].shape[1]]))
    for index, (weight, bias) in enumerate(layers):
        name, last = f"{checkpoint.kind}.{index}", add("Relu", last) if index else last
        last = add("Gemm", last, constant(f"{name}.weight", weight), constant(f"{name}.bias", bias), transB=1)
    if is_scorer:
        add("Reshape", last, constant("one_row_a_position", [-1, rules.num_actions]))


def _add_pooled(graph: _Graph, checkpoint: Checkpoint) -> None:
    rules, add, numbers = checkpoint.rules, graph.add, graph.numbers
    layout, last_layer = observation_layout(rules, "marbles"), count_layers(checkpoint.tensors) - 1

    def rows(name: str) -> str:
        place = layout[name].slice
        flat = add("Slice", INPUT, numbers([place.start]), numbers([place.stop]), numbers([1]))
        return add("Reshape", flat, numbers([-1, *layout[name].shape]))

    def layer(index: int, *inputs: str) -> str:
        name = part_name(SHARED, index)
        matrix = add("Transpose", graph.constant(name, checkpoint.tensors[name]))
        weight, bias = add("Slice", matrix, numbers([0]), numbers([-1])), add("Gather", matrix, numbers(np.array(-1)))
        sums = add("Add", add("MatMul", add("Concat", *inputs, axis=-1), weight), bias)
        return sums if index == last_layer else add("LeakyRelu", sums, alpha=LEAK)

    marbles, seats = rows("marbles"), np.arange(rules.players)
    in_play = add("Gather", marbles, numbers([layout["marbles"].features.index("in_play")]), axis=3)
    units = add("ReduceSum", add("Mul", layer(0, marbles), in_play), numbers([2]), keepdims=0)
    units = layer(2, layer(1, rows("players"), units))
    for index in range(3, last_layer):
        mean = add("Gather", add("ReduceMean", units, numbers([1])), numbers(0 * seats), axis=1)
        neighbours = [add("Gather", units, numbers(np.roll(seats, shift)), axis=1) for shift in (-1, 1)]
        units = layer(index, units, mean, *neighbours)
    by_side = add("Reshape", layer(last_layer, units), numbers([-1, rules.players // rules.sides, rules.sides]))
    add("ReduceSum", by_side, numbers([1]), keepdims=0)
