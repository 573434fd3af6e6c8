"""What `export` writes: our networks as ONNX graphs, and the metadata that makes a player of one."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from aggravation_env import OBSERVATION_NAMES, InputError, Rules, observation_layout, observation_size
from aggravation_env.common.checkpoint import FORMS, MOVE_SCORER, POLICY, VALUE, Checkpoint, encoding_of
from aggravation_env.common.checks import one_of, whole_number
from aggravation_env.common.files import parse_json, require_version
from aggravation_env.common.stored_rules import stored_rules

FORMAT = 1
INPUT, OUTPUT = "observations", "logits"
_VERSION_KEY = "aggravation_format"
_OPSET, _IR_VERSION = 18, 8


def model_of_layers(checkpoint: Checkpoint) -> onnx.ModelProto:
    """Files are known by this graph, so it never changes."""
    rules, layers, nodes = checkpoint.rules, checkpoint.layers(), list[onnx.NodeProto]()
    constants, is_scorer = {}, checkpoint.network["form"] == MOVE_SCORER

    def add(operation: str, *inputs: str, **attributes: int) -> str:
        nodes.append(helper.make_node(operation, inputs, [f"step_{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return nodes[-1].output[0]

    def constant(name: str, array: Iterable[int] | np.ndarray) -> str:
        constants[name] = array if isinstance(array, np.ndarray) else np.array(array, np.int64)
        return name

    last = INPUT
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
    nodes[-1].output[0] = OUTPUT
    sizes = (
        observation_size(rules, checkpoint.observation),
        rules.num_actions if checkpoint.kind == POLICY else rules.sides,
    )
    given, found = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", size])
        for name, size in zip((INPUT, OUTPUT), sizes, strict=True)
    )
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "aggravation", [given], [found], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)


def describe(model: onnx.ModelProto, checkpoint: Checkpoint) -> None:
    model.producer_name = "aggravation-env"
    about = {
        _VERSION_KEY: str(FORMAT),
        "rules": json.dumps(stored_rules(checkpoint.rules)),
        "observation": checkpoint.observation,
        "encoding": encoding_of(checkpoint.observation),
        "kind": checkpoint.kind,
        "form": checkpoint.network["form"],
        "steps": str(checkpoint.steps),
        "crc32": _checksum(model),
    }
    helper.set_model_props(model, about)


def description_of(model: onnx.ModelProto) -> Checkpoint | None:
    """A checkpoint without weights, or None for a model of another program. Raises with a reason."""
    about = {entry.key: entry.value for entry in model.metadata_props}
    if _VERSION_KEY not in about:
        return None
    require_version(parse_json(about[_VERSION_KEY]), FORMAT)
    observation = one_of("observation", about["observation"], OBSERVATION_NAMES)
    one_of("encoding", about["encoding"], [encoding_of(observation)])
    if about.get("crc32") not in (None, _checksum(model)):
        raise InputError("its weights are damaged. If you changed them on purpose, remove crc32 from its metadata")
    kind, form = one_of("kind", about["kind"], (POLICY, VALUE)), one_of("form of network", about["form"], FORMS)
    steps = whole_number("steps", parse_json(about["steps"]), 0)
    return Checkpoint(kind, Rules(**parse_json(about["rules"])), observation, {"form": form}, {}, steps, {})


def _checksum(model: onnx.ModelProto) -> str:
    checksum = 0
    for tensor in sorted(model.graph.initializer, key=lambda tensor: tensor.name):
        checksum = zlib.crc32(numpy_helper.to_array(tensor).tobytes(), checksum)
    return str(checksum)
