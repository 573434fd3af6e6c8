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

VOID, INT = numba.void, numba.int64
FLOATS, INDICES = numba.types.CPointer(numba.float32), numba.types.CPointer(numba.int32)


def instructions(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *arguments)`, which writes LLVM's instructions, into a function for compiled code."""

    def decorate(emit: Callable[..., Any]) -> Any:
        @functools.wraps(emit)  # Numba reads the parameters from here, and skips the first
        def declare(*_: Any) -> Any:
            return signature, lambda _context, builder, _signature, arguments: emit(builder, *arguments)

        return intrinsic(declare)

    return decorate


@instructions(INT(INT))
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@helper
def lowest_bit(bits: int) -> int:
    return count_bits((bits & -bits) - 1)


@instructions(VOID(FLOATS, numba.uint64))
def prefetch(builder: Any, array: Any, index: Any) -> None:
    """Ask the processor to bring `array[index]` into its cache, without waiting for it."""
    address, number = builder.bitcast(builder.gep(array, [index]), ir.IntType(8).as_pointer()), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
    for_reading, to_keep, as_data = number(0), number(3), number(1)
    function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    builder.call(function, [address, for_reading, to_keep, as_data])


def on_stack(dtype: np.dtype) -> Any:
    """A function that gives an uninitialized record of this `dtype`, which lasts until its caller returns."""

    @instructions(numba.from_dtype(dtype)())
    def allocate(builder: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(ir.IntType(8), dtype.itemsize))
        room.align = 64
        return room

    return allocate


def copying(lanes: int) -> Any:
    """A function that copies source[start:][:lanes] to out[to:]."""

    @instructions(VOID(FLOATS, INT, FLOATS, INT))
    def copy(builder: Any, out: Any, to: Any, source: Any, start: Any) -> None:
        store(builder, load(builder, source, start, lanes), out, to)

    return copy


def weighted_sum(lanes: int) -> Any:
    """A function that fills out[to:][:lanes] with the sum of factors[i] * source[start + offsets[i]:][:lanes]."""

    @instructions(VOID(FLOATS, INT, FLOATS, INT, INDICES, FLOATS, INT))
    def add_up(builder: Any, out: Any, to: Any, source: Any, start: Any, offsets: Any, factors: Any, n: Any) -> None:
        total = variable(builder, _vector(lanes)(None))
        with loop(builder, n) as i:
            offset = builder.sext(item(builder, offsets, i), start.type)
            vector = load(builder, source, builder.add(start, offset), lanes)
            multiply_add(builder, total, vector, item(builder, factors, i))
        store(builder, builder.load(total), out, to)

    return add_up


def row_sum(lanes: int) -> Any:
    """A function that fills out[to:][:lanes] with the sum of factor * source[start + i * step:][:lanes]."""

    @instructions(VOID(FLOATS, INT, FLOATS, INT, INT, INT, numba.float32))
    def add_up(builder: Any, out: Any, to: Any, source: Any, start: Any, step: Any, n: Any, factor: Any) -> None:
        total = variable(builder, _vector(lanes)(None))
        with loop(builder, n) as i:
            vector = load(builder, source, builder.add(start, builder.mul(step, i)), lanes)
            multiply_add(builder, total, vector, factor)
        store(builder, builder.load(total), out, to)

    return add_up


# The rest are the pieces from which an `emit` function is written.


def _vector(lanes: int) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


def item(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(builder.gep(array, [index]))


def load(builder: Any, array: Any, offset: Any, lanes: int) -> Any:
    return builder.load(builder.bitcast(builder.gep(array, [offset]), _vector(lanes).as_pointer()), align=4)


def store(builder: Any, vector: Any, array: Any, offset: Any) -> None:
    builder.store(vector, builder.bitcast(builder.gep(array, [offset]), vector.type.as_pointer()), align=4)


def spread(builder: Any, number: Any, lanes: int) -> Any:
    """A vector with `number` in every lane."""
    first = builder.insert_element(_vector(lanes)(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


def variable(builder: Any, value: Any) -> Any:
    """A local variable that begins as `value`. The compiler keeps it in registers."""
    with builder.goto_entry_block():
        place = builder.alloca(value.type)
    builder.store(value, place)
    return place


def multiply_add(builder: Any, total: Any, vector: Any, factor: Any) -> None:
    """Add `vector` times the number `factor` to the variable `total`."""
    product = builder.fmul(vector, spread(builder, factor, vector.type.count), flags=("contract",))
    builder.store(builder.fadd(builder.load(total), product, flags=("contract",)), total)


@contextlib.contextmanager
def loop(builder: Any, count: Any) -> Iterator[Any]:
    """Repeat the instructions of the `with` block `count` times. It gives the index."""
    counter = variable(builder, count.type(0))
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
