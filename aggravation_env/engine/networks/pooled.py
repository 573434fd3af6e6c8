"""The pooled network: the same layers for every marble and for every player. `PooledNetwork` describes them.

A few games pass each layer together, as a matrix with a row for each of their marbles or players. Unlike `layers.py`,
this skips no zeros among the units: in layers so small, finding them takes longer than using them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from ...formats.checkpoint import LEAK
from ..features.marbles import MARBLE_WIDTH, PLAYER_PLACES, PLAYER_WIDTH, describe
from ..jit import helper, kernel, subroutine
from ..layout import MAX_MARBLES, MAX_PLAYERS
from ..moves import int64, uint64
from ..numba_private import for_range, stack_variable
from ..vectors import arrays_of, copying, floats_at, multiply_add, spread, summing_rows
from .layers import BLOCK, GROUP, NARROW, WIDE, aligned, first_layer, packed, write_chances

_HALF = max(NARROW, WIDE // 2)
_ROWS = 24  # players at once: few enough for the fastest cache
# The packed layers. Places are mostly zero, so they are layers of their own, whose weights are looked up.
_MARBLE, _MARBLE_PLACES, _PLAYER, _PLAYER_PLACES, _SUMMARY, _FIRST_CONTEXT = range(6)
_INPUTS, _OUTPUTS, _START = range(3)  # the columns of `shapes`


def packed_pooled(layers: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The weights as the kernel reads them, and their `shapes`."""
    (marble, marble_bias), (player, player_bias), *later = layers
    places = np.s_[PLAYER_WIDTH : PLAYER_WIDTH + len(PLAYER_PLACES)]
    split = [
        (marble[:, :MARBLE_WIDTH], marble_bias),
        (marble[:, MARBLE_WIDTH:], marble_bias),
        (np.delete(player, places, axis=1), player_bias),
        (player[:, places], player_bias),
        *later,
    ]
    parts = [packed([layer]) for layer in split]
    starts = np.cumsum([0, *map(len, parts)])
    shapes = [(weight.shape[1], len(weight), start) for (weight, _), start in zip(split, starts, strict=False)]
    return aligned(np.concatenate(parts)), np.array(shapes, np.int64)


def pooled_scratch(shapes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fresh matrices: the inputs and the units of marbles, the same of players, and spare units. Then two lists."""

    def matrix(rows: int, width: int) -> np.ndarray:
        return aligned(np.zeros(rows * (-(-width // BLOCK) * BLOCK + NARROW), np.float32)).reshape(rows, -1)

    marbles, later = _ROWS * MAX_MARBLES, shapes[_SUMMARY:]
    return (
        *(matrix(marbles, width) for width in shapes[_MARBLE, :_START]),
        matrix(_ROWS, max(shapes[_PLAYER, _INPUTS] + BLOCK, later[1:, _INPUTS].max())),
        *(matrix(_ROWS, max(shapes[_PLAYER, _OUTPUTS], later[:, _OUTPUTS].max())) for _ in range(2)),
        np.zeros(_ROWS + 1, np.int64),
        np.ones(MAX_PLAYERS * MAX_MARBLES + 2, np.float32),
    )


def _dense(lanes: int) -> Any:
    """A function of (weights, at, width, inputs, input_step, out, out_step, begun, slope), for a GROUP of rows.

    It adds `width` inputs times their weights to the biases at weights[at:] or, if the sums are `begun`, to what is in
    `out`. It fills `lanes` of `out` with the sums, the negative ones times `slope`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        weights, inputs, out = arrays_of(context, builder, signature, args, 0, 3, 5)
        at, width, input_step, out_step, begun = (args[position] for position in (1, 2, 4, 6, 7))
        places = [floats_at(builder, out, builder.mul(out_step, at.type(row)), lanes) for row in range(GROUP)]
        firsts = [builder.select(begun, place, floats_at(builder, weights, at, lanes)) for place in places]
        totals = [stack_variable(builder, builder.load(first, align=4)) for first in firsts]
        with for_range(builder, width) as loop:
            offset = builder.add(at, builder.mul(builder.add(loop.index, at.type(1)), at.type(BLOCK)))
            factors = builder.load(floats_at(builder, weights, offset, lanes), align=4)
            for row, total in enumerate(totals):
                column = builder.add(builder.mul(input_step, at.type(row)), loop.index)
                multiply_add(builder, total, factors, builder.load(builder.gep(inputs, [column])))
        slope = spread(builder, args[8], lanes)
        for place, total in zip(places, totals, strict=True):
            sums = builder.load(total)
            leaked = builder.fmul(sums, slope)
            builder.store(builder.select(builder.fcmp_ordered(">", sums, leaked), sums, leaked), place, align=4)
        return context.get_dummy_value()

    @intrinsic
    def dense(
        _context: Any,
        weights: Any,
        at: Any,
        width: Any,
        inputs: Any,
        step: Any,
        out: Any,
        out_step: Any,
        begun: Any,
        slope: Any,
    ) -> Any:
        number = numba.int64
        return numba.void(weights, number, number, inputs, number, out, number, numba.boolean, numba.float32), generate

    return dense


_dense_wide, _dense_half, _dense_narrow = map(_dense, (WIDE, _HALF, NARROW))
_copy_run, _sum_rows_run, _sum_rows_block = copying(NARROW), summing_rows(NARROW), summing_rows(BLOCK)


@subroutine
def _layer(weights: np.ndarray, shapes: np.ndarray, layer: int, inputs: np.ndarray, out: np.ndarray, rows: int) -> None:
    """One layer for the first `rows`. Those with places have their sums begun, and the last has no leaky ReLU."""
    width, outputs, begun = shapes[layer, _INPUTS], shapes[layer, _OUTPUTS], layer < _SUMMARY
    slope, to = np.float32(LEAK if layer < len(shapes) - 1 else 1), 0
    while to < outputs:
        at = shapes[layer, _START] + (width + 1) * (to - to % BLOCK) + to % BLOCK
        lanes = WIDE if outputs - to > _HALF else _HALF if outputs - to > NARROW else NARROW
        for row in range(0, rows, GROUP):
            given, sums = inputs[row], out[row, to:]
            if lanes == WIDE:
                _dense_wide(weights, at, width, given, inputs.shape[1], sums, out.shape[1], begun, slope)
            elif lanes == _HALF:
                _dense_half(weights, at, width, given, inputs.shape[1], sums, out.shape[1], begun, slope)
            else:
                _dense_narrow(weights, at, width, given, inputs.shape[1], sums, out.shape[1], begun, slope)
        to += lanes


@helper
def _put_marble(into: Any, index: int, number: int, features: np.ndarray, places: np.ndarray, count: int) -> None:
    weights, shapes, (inputs, units, _, _, _, first_marble, ones), first = into
    row, shape = uint64(first_marble[uint64(first + index)] + number), shapes[_MARBLE_PLACES]
    first_marble[uint64(first + index + 1)] = row + uint64(1)
    first_layer(weights[shape[_START] :], shape, places, ones, count, units[row])
    for at in range(0, MARBLE_WIDTH, NARROW):
        _copy_run(inputs[row], at, features, at)


@helper
def _put_player(into: Any, index: int, features: np.ndarray, places: np.ndarray, count: int) -> None:
    weights, shapes, (_, _, inputs, units, _, first_marble, ones), first = into
    row, shape = uint64(first + index), shapes[_PLAYER_PLACES]
    if first_marble[row + uint64(1)] < first_marble[row]:  # it has no marble in play
        first_marble[row + uint64(1)] = first_marble[row]
    first_layer(weights[shape[_START] :], shape, places, ones, count, units[row])
    for at in range(0, PLAYER_WIDTH, NARROW):
        _copy_run(inputs[row], at, features, at)


@helper
def _gather_context(units: np.ndarray, inputs: np.ndarray, width: int, first: int, players: int) -> None:
    """For the players of one game: their own units, the mean of all, the next player's and the previous one's."""
    step, share = units.shape[1], np.float32(1) / np.float32(players)
    for index in range(players):
        row = inputs[uint64(first + index)]
        following, previous = index + 1 if index + 1 < players else 0, index - 1 if index else players - 1
        for at in range(0, width, NARROW):
            _copy_run(row, at, units, (first + index) * step + at)
        for at in range(0, width, NARROW):
            _sum_rows_run(row, width + at, units, first * step + at, step, players, share)
        for at in range(0, width, NARROW):
            _copy_run(row, 2 * width + at, units, (first + following) * step + at)
        for at in range(0, width, NARROW):
            _copy_run(row, 3 * width + at, units, (first + previous) * step + at)


@kernel
def pooled_values(
    weights: np.ndarray, shapes: np.ndarray, scratch: Any, tables_array: np.ndarray, games: np.ndarray, out: np.ndarray
) -> None:
    tables, (marble_inputs, marble_units, inputs, units, spare, first_marble, _) = tables_array[0], scratch
    players, together = tables.players, _ROWS // tables.players
    for start in range(0, len(games), together):
        count = min(together, len(games) - start)
        rows = count * players
        for row in range(rows + 1):
            first_marble[row] = 0
        for number in range(count):
            game, first = games[start + number], number * players
            into = weights, shapes, scratch, first
            describe(tables, game, int64(game.player), _put_player, _put_marble, into)
        _layer(weights, shapes, int64(_MARBLE), marble_inputs, marble_units, first_marble[rows])
        for row in range(rows):
            first, step, own = first_marble[row], marble_units.shape[1], first_marble[row + 1] - first_marble[row]
            for at in range(0, shapes[_MARBLE, _OUTPUTS], BLOCK):
                _sum_rows_block(
                    inputs[row], PLAYER_WIDTH + at, marble_units, first * step + at, step, own, np.float32(1)
                )
        _layer(weights, shapes, int64(_PLAYER), inputs, units, rows)
        _layer(weights, shapes, int64(_SUMMARY), units, spare, rows)
        for layer in range(_FIRST_CONTEXT, len(shapes) - 1):
            for first in range(0, rows, players):
                _gather_context(spare, inputs, shapes[layer - 1, _OUTPUTS], first, players)
            _layer(weights, shapes, layer, inputs, spare, rows)
        _layer(weights, shapes, len(shapes) - 1, spare, units, rows)
        for number in range(count):
            logits = units[number * players]
            for index in range(1, players):
                side = tables.side[index]
                logits[side] = units[number * players + index, 0] + (
                    logits[side] if index >= tables.sides else np.float32(0)
                )
            write_chances(tables, games[start + number], logits, out[start + number])
