"""Read a torch state dict without unpickling it.

The file's pickle is only disassembled: its opcodes are folded into plain lists and tuples, and nothing
that it names is imported or called.
"""

from __future__ import annotations

import io
import math
import pickletools
import zipfile
from typing import Any

import numpy as np

from aggravation_env import InputError
from aggravation_env.common.checkpoint import MAX_BYTES

_MAX_PICKLE = 1 << 20
_LITERALS = {"BINUNICODE", "BININT", "BININT1", "BININT2", "LONG1", "GLOBAL", "NONE"}
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


def read_member(archive: zipfile.ZipFile, name: str, limit: int = MAX_BYTES) -> bytes:
    with archive.open(name) as member:
        if archive.getinfo(name).file_size > limit:
            raise InputError(f"{name} unpacks to more than {limit >> 20} MB")
        return member.read(limit)


def read_state_dict(data: bytes) -> dict[str, np.ndarray]:
    """Plain float32 tensors by name. Anything else raises ValueError, LookupError or TypeError."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    folder = archive.namelist()[0].partition("/")[0]
    tensors, budget = {}, MAX_BYTES
    for name, (maker, (storage, offset, shape, strides, *_)) in _fold(
        read_member(archive, f"{folder}/data.pkl", _MAX_PICKLE)
    ):
        dense = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        if (maker, storage[1], strides) != ("torch._utils _rebuild_tensor_v2", "torch FloatStorage", dense):
            raise InputError(f"{name} is not a plain float32 tensor")
        raw = read_member(archive, f"{folder}/data/{storage[2]}", budget)
        budget -= len(raw)
        tensors[name] = np.frombuffer(raw, "<f4", math.prod(shape), 4 * offset).reshape(shape)
    return tensors


def _fold(pickled: bytes) -> list[Any]:
    """The pickle's top dict as a list of pairs. A call becomes (its name, its arguments)."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop(count: int) -> tuple[Any, ...]:
        return tuple(stack.pop() for _ in range(count))[::-1]

    for opcode, argument, _ in pickletools.genops(pickled):
        name = opcode.name
        if name in _LITERALS or name in ("NEWTRUE", "NEWFALSE"):
            stack.append(argument)
        elif name in _TUPLES or name == "TUPLE":
            stack.append(pop(_TUPLES[name] if name in _TUPLES else len(stack) - marks.pop()))
        elif name == "MARK":
            marks.append(len(stack))
        elif name == "EMPTY_DICT":
            stack.append([])
        elif name == "REDUCE":
            call = pop(2)
            stack.append([] if call[0] == "collections OrderedDict" else call)
        elif name in ("SETITEM", "SETITEMS"):
            items = pop(2 if name == "SETITEM" else len(stack) - marks.pop())
            stack[-1] += list(zip(items[::2], items[1::2], strict=True))
        elif name in ("BINPUT", "LONG_BINPUT"):
            memo[argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name == "BUILD":
            stack.pop()
        elif name not in ("PROTO", "BINPERSID", "STOP"):
            raise InputError(f"it holds more than tensors ({name})")
    return stack[-1]
