"""Short runs of float32 numbers, kept in vector registers. The compiler finds these by itself only in long loops."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from .numba_private import array_data, for_range, stack_variable


def floats_at(builder: Any, array: Any, offset: Any, lanes: int) -> Any:
    """In an intrinsic: a pointer to array[offset:][:lanes] as one vector."""
    return builder.bitcast(builder.gep(array, [offset]), ir.VectorType(ir.FloatType(), lanes).as_pointer())


def spread(builder: Any, number: Any, lanes: int) -> Any:
    """In an intrinsic: a vector with `number` in every lane."""
    first = builder.insert_element(ir.VectorType(ir.FloatType(), lanes)(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


def multiply_add(builder: Any, total: Any, vector: Any, factor: Any) -> None:
    """In an intrinsic: add `vector` times the number `factor` to the variable `total`."""
    product = builder.fmul(vector, spread(builder, factor, vector.type.count), flags=("contract",))
    builder.store(builder.fadd(builder.load(total), product, flags=("contract",)), total)


def arrays_of(context: Any, builder: Any, signature: Any, args: Any, *positions: int) -> list[Any]:
    """In an intrinsic: pointers to the first elements of the arguments at `positions`."""
    return [array_data(context, builder, signature.args[position], args[position]) for position in positions]


def copying(lanes: int) -> Any:
    """A function of (out, to, source, start), which copies source[start:][:lanes] to out[to:]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        out, source = arrays_of(context, builder, signature, args, 0, 2)
        vector = builder.load(floats_at(builder, source, args[3], lanes), align=4)
        builder.store(vector, floats_at(builder, out, args[1], lanes), align=4)
        return context.get_dummy_value()

    @intrinsic
    def copy(_context: Any, out: Any, to: Any, source: Any, start: Any) -> Any:
        return numba.void(out, numba.int64, source, numba.int64), generate

    return copy


def summing(lanes: int) -> Any:
    """A function of (out, to, source, start, offsets, factors, count). It fills out[to:][:lanes] with the sum, over
    the first `count` of `offsets` and `factors`, of source[start + offset:][:lanes] times the factor.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        out, source, offsets, factors = arrays_of(context, builder, signature, args, 0, 2, 4, 5)
        total = stack_variable(builder, ir.VectorType(ir.FloatType(), lanes)(None))
        with for_range(builder, args[6]) as loop:
            offset = builder.sext(builder.load(builder.gep(offsets, [loop.index])), args[3].type)
            vector = builder.load(floats_at(builder, source, builder.add(args[3], offset), lanes), align=4)
            multiply_add(builder, total, vector, builder.load(builder.gep(factors, [loop.index])))
        builder.store(builder.load(total), floats_at(builder, out, args[1], lanes), align=4)
        return context.get_dummy_value()

    @intrinsic
    def add_up(
        _context: Any, out: Any, to: Any, source: Any, start: Any, offsets: Any, factors: Any, count: Any
    ) -> Any:
        return numba.void(out, numba.int64, source, numba.int64, offsets, factors, numba.int64), generate

    return add_up


def summing_rows(lanes: int) -> Any:
    """As `summing`, for `count` offsets that are `step` apart and share one factor.

    It is a function of (out, to, source, start, step, count, factor).
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        out, source = arrays_of(context, builder, signature, args, 0, 2)
        total = stack_variable(builder, ir.VectorType(ir.FloatType(), lanes)(None))
        with for_range(builder, args[5]) as loop:
            start = builder.add(args[3], builder.mul(args[4], loop.index))
            multiply_add(builder, total, builder.load(floats_at(builder, source, start, lanes), align=4), args[6])
        builder.store(builder.load(total), floats_at(builder, out, args[1], lanes), align=4)
        return context.get_dummy_value()

    @intrinsic
    def add_up(_context: Any, out: Any, to: Any, source: Any, start: Any, step: Any, count: Any, factor: Any) -> Any:
        number = numba.int64
        return numba.void(out, number, source, number, number, number, numba.float32), generate

    return add_up


def on_stack(dtype: np.dtype) -> Any:
    """A function that gives compiled code a record of this `dtype`, with anything in it, until the caller returns."""
    kind = numba.from_dtype(dtype)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(context.get_data_type(kind))
        room.align = 64
        return room

    @intrinsic
    def make(_context: Any) -> Any:
        return kind(), generate

    return make
