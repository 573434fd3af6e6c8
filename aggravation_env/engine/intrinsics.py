"""Processor instructions for compiled code: counting bits, prefetching, and arithmetic on short vectors of float32.

The compiler vectorizes only long loops by itself, so short ones are written here in LLVM's instructions. A vector has
`lanes` numbers. Callers pass each array as a pointer, `array.ctypes`, and nothing checks an offset from it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from .jit import helper

BLOCK = 64  # outputs of a layer that are summed at once. Their biases are stored first, then each input's weights
VOID, INT = numba.void, numba.int64
FLOATS, INDICES = numba.types.CPointer(numba.float32), numba.types.CPointer(numba.int32)


def _instructions(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *arguments)`, which writes LLVM's instructions, into a function for compiled code."""

    def decorate(emit: Callable[..., Any]) -> Any:
        @functools.wraps(emit)  # Numba reads the parameters from here, and skips the first
        def declare(*_: Any) -> Any:
            return signature, lambda _context, builder, _signature, arguments: emit(builder, *arguments)

        return intrinsic(declare)

    return decorate


@_instructions(INT(INT))
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@helper
def lowest_bit(bits: int) -> int:
    return count_bits((bits & -bits) - 1)


@_instructions(VOID(FLOATS, numba.uint64))
def prefetch(builder: Any, array: Any, index: Any) -> None:
    """Ask the processor to bring `array[index]` into its cache, without waiting for it."""
    address, number = builder.bitcast(builder.gep(array, [index]), ir.IntType(8).as_pointer()), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
    for_reading, to_keep, as_data = number(0), number(3), number(1)
    function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    builder.call(function, [address, for_reading, to_keep, as_data])


def on_stack(dtype: np.dtype) -> Any:
    """A function that gives an uninitialized record of this `dtype`, which lasts until its caller returns."""

    @_instructions(numba.from_dtype(dtype)())
    def allocate(builder: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(ir.IntType(8), dtype.itemsize))
        room.align = 64
        return room

    return allocate


def copying(lanes: int) -> Any:
    """A function that copies source[start:][:lanes] to out[to:]."""

    @_instructions(VOID(FLOATS, INT, FLOATS, INT))
    def copy(builder: Any, out: Any, to: Any, source: Any, start: Any) -> None:
        _store(builder, _load(builder, source, start, lanes), out, to)

    return copy


def weighted_sum(lanes: int) -> Any:
    """A function that fills out[to:][:lanes] with the sum of factors[i] * source[start + offsets[i]:][:lanes]."""

    @_instructions(VOID(FLOATS, INT, FLOATS, INT, INDICES, FLOATS, INT))
    def add_up(builder: Any, out: Any, to: Any, source: Any, start: Any, offsets: Any, factors: Any, n: Any) -> None:
        total = _variable(builder, _vector(lanes)(None))
        with _loop(builder, n) as i:
            offset = builder.sext(_item(builder, offsets, i), start.type)
            vector = _load(builder, source, builder.add(start, offset), lanes)
            _multiply_add(builder, total, vector, _item(builder, factors, i))
        _store(builder, builder.load(total), out, to)

    return add_up


def row_sum(lanes: int) -> Any:
    """A function that fills out[to:][:lanes] with the sum of factor * source[start + i * step:][:lanes]."""

    @_instructions(VOID(FLOATS, INT, FLOATS, INT, INT, INT, numba.float32))
    def add_up(builder: Any, out: Any, to: Any, source: Any, start: Any, step: Any, n: Any, factor: Any) -> None:
        total = _variable(builder, _vector(lanes)(None))
        with _loop(builder, n) as i:
            vector = _load(builder, source, builder.add(start, builder.mul(step, i)), lanes)
            _multiply_add(builder, total, vector, factor)
        _store(builder, builder.load(total), out, to)

    return add_up


def sparse_layer(rows: int, lanes: int) -> Any:
    """A function that runs `lanes` outputs of a layer for several `rows`, from only the first `n` of `columns`.

    The sums begin from the biases at weights[at:]. A single row's `inputs` are listed as `columns` are. Those of
    several are whole rows, `step` apart, as those of `out` are.
    """

    @_instructions(VOID(FLOATS, INT, INDICES, INT, FLOATS, FLOATS, INT))
    def add_up(builder: Any, weights: Any, at: Any, columns: Any, n: Any, inputs: Any, out: Any, step: Any) -> None:
        starts = [builder.mul(step, step.type(row)) for row in range(rows)]
        biases = _load(builder, weights, at, lanes)
        totals = [_variable(builder, biases) for _ in starts]
        with _loop(builder, n) as i:
            column = builder.sext(_item(builder, columns, i), at.type)
            factors = _weights_of(builder, weights, at, column, lanes)
            for start, total in zip(starts, totals, strict=True):
                value = _item(builder, inputs, i if rows == 1 else builder.add(start, column))
                _multiply_add(builder, total, factors, value)
        for start, total in zip(starts, totals, strict=True):
            _store(builder, builder.load(total), out, start)

    return add_up


def dense_layer(rows: int, lanes: int) -> Any:
    """A function that runs `lanes` outputs of a layer with `n` inputs, for several `rows`.

    The rows of the inputs `x` are `x_step` apart, and those of the outputs `y` are `y_step` apart. The sums begin from
    what is in `y` if they are `begun`, and else from the biases at weights[at:]. Negative ones are scaled by `slope`.
    """

    @_instructions(VOID(FLOATS, INT, INT, FLOATS, INT, FLOATS, INT, numba.boolean, numba.float32))
    def dense(
        builder: Any, weights: Any, at: Any, n: Any, x: Any, x_step: Any, y: Any, y_step: Any, begun: Any, slope: Any
    ) -> None:
        zero, biases = at.type(0), builder.gep(weights, [at])
        outs = [builder.gep(y, [builder.mul(y_step, at.type(row))]) for row in range(rows)]
        totals = [_variable(builder, _load(builder, builder.select(begun, out, biases), zero, lanes)) for out in outs]
        with _loop(builder, n) as i:
            factors = _weights_of(builder, weights, at, i, lanes)
            for row, total in enumerate(totals):
                value = _item(builder, x, builder.add(builder.mul(x_step, at.type(row)), i))
                _multiply_add(builder, total, factors, value)
        slopes = _spread(builder, slope, lanes)
        for out, total in zip(outs, totals, strict=True):
            sums = builder.load(total)
            leaked = builder.fmul(sums, slopes)
            _store(builder, builder.select(builder.fcmp_ordered(">", sums, leaked), sums, leaked), out, zero)

    return dense


@_instructions(INT(FLOATS, INT))
def rectify(builder: Any, array: Any, at: Any) -> Any:
    """Apply ReLU to array[at:][:BLOCK]. Returns one bit for each number that is above zero."""
    block = _load(builder, array, at, BLOCK)
    positive = builder.fcmp_ordered(">", block, block.type(None))
    _store(builder, builder.select(positive, block, block.type(None)), array, at)
    return builder.bitcast(positive, ir.IntType(BLOCK))


# The rest are the pieces from which an `emit` function is written.


def _vector(lanes: int) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


def _item(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(builder.gep(array, [index]))


def _load(builder: Any, array: Any, offset: Any, lanes: int) -> Any:
    return builder.load(builder.bitcast(builder.gep(array, [offset]), _vector(lanes).as_pointer()), align=4)


def _store(builder: Any, vector: Any, array: Any, offset: Any) -> None:
    builder.store(vector, builder.bitcast(builder.gep(array, [offset]), vector.type.as_pointer()), align=4)


def _weights_of(builder: Any, weights: Any, at: Any, column: Any, lanes: int) -> Any:
    """The vector of one input's weights, in the BLOCK whose biases are at weights[at:]."""
    return _load(builder, weights, builder.add(at, builder.mul(builder.add(column, at.type(1)), at.type(BLOCK))), lanes)


def _spread(builder: Any, number: Any, lanes: int) -> Any:
    """A vector with `number` in every lane."""
    first = builder.insert_element(_vector(lanes)(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


def _variable(builder: Any, value: Any) -> Any:
    """A local variable that begins as `value`. The compiler keeps it in registers."""
    with builder.goto_entry_block():
        place = builder.alloca(value.type)
    builder.store(value, place)
    return place


def _multiply_add(builder: Any, total: Any, vector: Any, factor: Any) -> None:
    """Add `vector` times the number `factor` to the variable `total`."""
    product = builder.fmul(vector, _spread(builder, factor, vector.type.count), flags=("contract",))
    builder.store(builder.fadd(builder.load(total), product, flags=("contract",)), total)


@contextlib.contextmanager
def _loop(builder: Any, count: Any) -> Iterator[Any]:
    """Repeat the instructions of the `with` block `count` times. It gives the index."""
    counter = _variable(builder, count.type(0))
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    index = builder.load(counter)
    builder.cbranch(builder.icmp_signed("<", index, count), body, end)
    builder.position_at_end(body)
    yield index
    builder.store(builder.add(index, count.type(1), flags=("nsw",)), counter)
    builder.branch(test)
    builder.position_at_end(end)
