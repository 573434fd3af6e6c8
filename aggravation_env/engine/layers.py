"""Fully connected layers, one input row at a time.

Inputs are mostly zero and ReLU zeroes much of the rest, so skipping zeros beats a matrix library. It also
makes each row's result independent of the batch that it came in, to the last bit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import helper, kernel, lowest_bit

BLOCK = 64  # outputs summed at once; they fit in the vector registers

_VECTOR = ir.VectorType(ir.FloatType(), BLOCK)


def _block(builder: Any, array: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(array, [offset]), _VECTOR.as_pointer())


@intrinsic
def _sum_block(_context: Any, weights: Any, at: Any, columns: Any, values: Any, count: Any, out: Any, to: Any) -> Any:
    """out[to:][:BLOCK] = the bias at weights[at:], plus each value times the BLOCK weights of its column.

    Written as vector code because the compiler would keep the sums in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        weights, columns, values, out = (
            context.make_array(signature.args[index])(context, builder, args[index]).data for index in (0, 2, 3, 5)
        )
        lanes = ir.VectorType(ir.IntType(32), BLOCK)
        total = cgutils.alloca_once_value(builder, builder.load(_block(builder, weights, args[1]), align=4))
        with cgutils.for_range(builder, args[4]) as loop:
            column = builder.sext(builder.load(builder.gep(columns, [loop.index])), args[1].type)
            offset = builder.mul(builder.add(column, column.type(1)), column.type(BLOCK))
            row = builder.load(_block(builder, weights, builder.add(args[1], offset)), align=4)
            value = builder.load(builder.gep(values, [loop.index]))
            first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
            product = builder.fmul(row, builder.shuffle_vector(first, first, lanes(None)), flags=("contract",))
            builder.store(builder.fadd(builder.load(total), product, flags=("contract",)), total)
        builder.store(builder.load(total), _block(builder, out, args[6]), align=4)
        return context.get_dummy_value()

    return numba.void(weights, numba.int64, columns, values, numba.int64, out, numba.int64), generate


@intrinsic
def _positive_bits(_context: Any, array: Any, at: Any) -> Any:
    """One bit for each of array[at:][:BLOCK] that is above zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        block = builder.load(_block(builder, data, args[1]), align=4)
        return builder.bitcast(builder.fcmp_ordered(">", block, _VECTOR(None)), ir.IntType(BLOCK))

    return numba.int64(array, numba.int64), generate


sum_block: Any = _sum_block
positive_bits: Any = _positive_bits


@helper
def run_layers(
    weights: np.ndarray,
    widths: np.ndarray,
    tanh: bool,
    columns: np.ndarray,
    values: np.ndarray,
    count: int,
    out: np.ndarray,
) -> None:
    """Leave in `out` the outputs for the `count` inputs in `columns` and `values`, which are overwritten."""
    at = 0
    for layer in range(1, len(widths)):
        if layer > 1 and tanh:
            count = widths[layer - 1]
            for unit in range(count):
                columns[unit], values[unit] = unit, math.tanh(out[unit])
        elif layer > 1:
            count = 0
            for first in range(0, widths[layer - 1], BLOCK):
                active = positive_bits(out, first)  # a block's padding is zero, so never active
                while active:
                    unit, slot = first + lowest_bit(active), np.uint64(count)
                    columns[slot], values[slot] = unit, out[np.uint64(unit)]
                    active &= active - 1
                    count += 1
        for to in range(0, widths[layer], BLOCK):
            sum_block(weights, at, columns, values, count, out, to)
            at += (widths[layer - 1] + 1) * BLOCK


@kernel
def run_rows(
    weights: np.ndarray,
    widths: np.ndarray,
    tanh: bool,
    columns: np.ndarray,
    values: np.ndarray,
    work: np.ndarray,
    inputs: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(inputs)):
        count = 0
        for column in range(widths[0]):
            columns[count], values[count] = column, inputs[row, column]
            count += inputs[row, column] != 0
        run_layers(weights, widths, tanh, columns, values, count, work)
        for unit in range(widths[-1]):
            out[row, unit] = work[unit]


def packed(layers: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The weights as `run_layers` reads them: for each BLOCK of outputs, its biases and then each input's weights."""
    blocks = []
    for weight, bias in layers:
        padded = np.zeros((1 + weight.shape[1], -(-len(bias) // BLOCK) * BLOCK), np.float32)
        padded[0, : len(bias)], padded[1:, : len(bias)] = bias, weight.T
        blocks += [block.ravel() for block in np.hsplit(padded, padded.shape[1] // BLOCK)]
    return _aligned(np.concatenate(blocks))


def scratch_for(widths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fresh `columns`, `values` and `out` for `run_layers`."""
    size = int(widths.max()) + BLOCK
    return np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size, np.float32)


def _aligned(weights: np.ndarray) -> np.ndarray:
    """A copy that begins on a cache line, so that no vector load straddles two."""
    room = np.empty(len(weights) + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    room[start : start + len(weights)] = weights
    return room[start : start + len(weights)]
