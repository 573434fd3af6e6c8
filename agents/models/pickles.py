"""Read the numbers in pickle files without unpickling them.

A pickle is only disassembled: its opcodes are folded into plain values, and nothing that it names is run.
"""

from __future__ import annotations

import dataclasses
import io
import math
import pickletools
import zipfile
import zlib
from typing import Any

import numpy as np

from aggravation_env import InputError
from aggravation_env.formats.checkpoint import MAX_BYTES

# What reading a damaged or foreign file can raise.
UNREADABLE = (
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, EOFError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error),
)
_MAX_PICKLE = 1 << 20
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = ("BININT", "BINFLOAT", "LONG1", "LONG4", "BINUNICODE", "BINBYTES", "SHORT_BIN", "BYTEARRAY", "GLOBAL")
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_IGNORED = ("PROTO", "FRAME", "BINPERSID", "READONLY_BUFFER", "STOP")


@dataclasses.dataclass(eq=False, repr=False)
class Made:
    """An object as a pickle would make it."""

    maker: Any  # "module name"
    arguments: Any
    state: Any = None

    def is_a(self, name: str) -> bool:
        return isinstance(self.maker, str) and self.maker.endswith(f" {name}")


def read_member(archive: zipfile.ZipFile, name: str, limit: int = MAX_BYTES) -> bytes:
    with archive.open(name) as member:
        if archive.getinfo(name).file_size > limit:
            raise InputError(f"{name} unpacks to more than {limit >> 20} MB")
        return member.read(limit)


def read_state_dict(data: bytes) -> dict[str, np.ndarray]:
    """The plain float32 tensors that `torch.save` wrote, by name."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    folder = archive.namelist()[0].partition("/")[0]
    tensors, budget = {}, MAX_BYTES
    for name, tensor in fold(read_member(archive, f"{folder}/data.pkl", _MAX_PICKLE)).items():
        storage, offset, shape, strides, *_ = tensor.arguments
        dense = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        if (tensor.maker, storage[1], strides) != ("torch._utils _rebuild_tensor_v2", "torch FloatStorage", dense):
            raise InputError(f"{name} is not a plain float32 tensor")
        raw = read_member(archive, f"{folder}/data/{storage[2]}", budget)
        budget -= len(raw)
        tensors[name] = np.frombuffer(raw, "<f4", math.prod(shape), 4 * offset).reshape(shape)
    return tensors


def as_array(folded: Any) -> np.ndarray:
    """A pickled number, or NumPy array of numbers."""
    if isinstance(folded, int | float):
        return np.array(folded)
    if folded.is_a("scalar"):
        (kind, raw), shape, order = folded.arguments, (), "C"
    elif folded.is_a("_frombuffer"):
        raw, kind, shape, order = folded.arguments
    else:
        _, shape, kind, is_fortran, raw = folded.state
        order = "F" if is_fortran else "C"
    if kind.arguments[0] not in ("f2", "f4", "f8", "i4", "i8"):
        raise InputError("it holds an array of something else than numbers")
    return np.frombuffer(raw, kind.state[1] + kind.arguments[0]).reshape(shape, order=order)  # type: ignore[call-overload]


def fold(pickled: bytes) -> Any:
    """The pickle's value. Objects become `Made`, names of code text, sets lists, and dicts keep keys that are text."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop(count: int | None = None) -> tuple[Any, ...]:
        return tuple(stack.pop() for _ in range(len(stack) - marks.pop() if count is None else count))[::-1]

    for opcode, argument, _ in pickletools.genops(io.BytesIO(pickled)):
        name = opcode.name
        if name in _CONSTANTS or name.startswith(_LITERALS):
            stack.append(_CONSTANTS.get(name, argument))
        elif name in (*_TUPLES, "TUPLE", "FROZENSET"):
            stack.append(pop(_TUPLES.get(name)))
        elif name == "MARK":
            marks.append(len(stack))
        elif name in ("EMPTY_DICT", "EMPTY_LIST", "EMPTY_SET"):
            stack.append({} if name == "EMPTY_DICT" else [])
        elif name == "STACK_GLOBAL":
            stack.append(" ".join(part[:200] for part in pop(2)))
        elif name in ("REDUCE", "NEWOBJ"):
            made = Made(*pop(2))
            stack.append({} if made.is_a("OrderedDict") else made)
        elif name == "BUILD":
            state = stack.pop()
            if isinstance(stack[-1], Made):
                stack[-1].state = state
        elif name in ("SETITEM", "SETITEMS"):
            items = pop(2 if name == "SETITEM" else None)
            stack[-1] |= {key: value for key, value in zip(items[::2], items[1::2], strict=True) if type(key) is str}
        elif name in ("APPEND", "APPENDS", "ADDITEMS"):
            items = pop(1 if name == "APPEND" else None)
            stack[-1].extend(items)
        elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name not in _IGNORED:
            raise InputError(f"it holds more than plain data ({name})")
    return stack[-1]
