"""The metadata that makes a player of an exported ONNX graph."""

from __future__ import annotations

import json
import zlib

import onnx
from onnx import helper, numpy_helper

from aggravation_env import OBSERVATION_NAMES, InputError, Rules
from aggravation_env.common.checkpoint import FORMS, POLICY, VALUE, Checkpoint, encoding_of
from aggravation_env.common.checks import one_of, whole_number
from aggravation_env.common.files import parse_json, require_version
from aggravation_env.common.stored_rules import stored_rules

FORMAT = 1
_VERSION_KEY, _RUN_KEY = "aggravation_format", "training_run"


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
    helper.set_model_props(model, about | ({_RUN_KEY: checkpoint.training_run} if checkpoint.training_run else {}))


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
    rules = Rules(**parse_json(about["rules"]))
    return Checkpoint(kind, rules, observation, {"form": form}, {}, steps, {}, exported_run=about.get(_RUN_KEY))


def _checksum(model: onnx.ModelProto) -> str:
    checksum = 0
    for tensor in sorted(model.graph.initializer, key=lambda tensor: tensor.name):
        checksum = zlib.crc32(numpy_helper.to_array(tensor).tobytes(), checksum)
    return str(checksum)
