"""The pooled network: the same layers for every marble and for every player. `PooledNetwork` describes them.

A few games pass each layer together, as a matrix with a row for each of their marbles or players. Unlike `layers.py`,
this skips no zeros among the units: in layers so small, finding them takes longer than using them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...formats.checkpoint import LEAK
from ..features.marbles import MARBLE_WIDTH, PLAYER_PLACES, PLAYER_WIDTH, list_marble_rows
from ..intrinsics import BLOCK, copying, dense_layer, row_sum
from ..jit import float32, helper, int64, kernel, subroutine, uint64
from ..layout import MAX_MARBLES, MAX_PLAYERS
from .layers import GROUP, NARROW, WIDE, aligned, first_layer, packed, write_chances

_HALF = max(NARROW, WIDE // 2)
_ROWS = 24  # players at once: few enough for the fastest cache
# The packed layers. Places are mostly zero, so they are layers of their own, whose weights are looked up.
_MARBLE, _MARBLE_PLACES, _PLAYER, _PLAYER_PLACES, _SUMMARY, _FIRST_CONTEXT = range(6)
_INPUTS, _OUTPUTS, _START = range(3)  # the columns of `shapes`
_copy_run, _sum_rows_run, _sum_rows_block = copying(NARROW), row_sum(NARROW), row_sum(BLOCK)
_dense_wide, _dense_half, _dense_narrow = (dense_layer(GROUP, lanes) for lanes in (WIDE, _HALF, NARROW))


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
    """Working memory for one call, in the order in which `pooled_values` unpacks it."""

    def matrix(rows: int, width: int) -> np.ndarray:
        return aligned(np.zeros(rows * (-(-width // BLOCK) * BLOCK + NARROW), np.float32)).reshape(rows, -1)

    marbles, later = _ROWS * MAX_MARBLES, shapes[_SUMMARY:]
    marble_inputs, marble_units = (matrix(marbles, width) for width in shapes[_MARBLE, :_START])
    inputs = matrix(_ROWS, max(shapes[_PLAYER, _INPUTS] + BLOCK, later[1:, _INPUTS].max()))
    units, spare = (matrix(_ROWS, max(shapes[_PLAYER, _OUTPUTS], later[:, _OUTPUTS].max())) for _ in range(2))
    first_marble = np.zeros(_ROWS + 1, np.int64)  # for each player, the row at which its marbles begin
    ones = np.ones(MAX_PLAYERS * MAX_MARBLES + 2, np.float32)
    return marble_inputs, marble_units, inputs, units, spare, first_marble, ones


@kernel
def pooled_values(
    weights: np.ndarray,
    shapes: np.ndarray,
    scratch: Any,
    tables_array: np.ndarray,
    games: np.ndarray,
    is_reply: bool,
    out: np.ndarray,
) -> None:
    """Fill `out`, [game, side], with each side's chance of winning."""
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
            list_marble_rows(tables, game, int64(game.player), _put_player, _put_marble, into)
        _layer(weights, shapes, int64(_MARBLE), marble_inputs, marble_units, first_marble[rows])
        for row in range(rows):
            step, sums = marble_units.shape[1], inputs[row].ctypes
            first, own = first_marble[row] * step, first_marble[row + 1] - first_marble[row]
            for at in range(0, shapes[_MARBLE, _OUTPUTS], BLOCK):
                _sum_rows_block(sums, PLAYER_WIDTH + at, marble_units.ctypes, first + at, step, own, float32(1))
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
                partners = logits[side] if index >= tables.sides else float32(0)
                logits[side] = units[number * players + index, 0] + partners
            write_chances(tables, games[start + number], logits, is_reply, out[start + number])


@subroutine
def _layer(weights: np.ndarray, shapes: np.ndarray, layer: int, inputs: np.ndarray, out: np.ndarray, rows: int) -> None:
    """Run one layer on the first `rows`. All but the last end in a leaky ReLU.

    The sums of the marbles' and the players' first layers are already begun in `out`, from their places.
    """
    width, outputs, begun = shapes[layer, _INPUTS], shapes[layer, _OUTPUTS], layer < _SUMMARY
    slope, to = float32(LEAK if layer < len(shapes) - 1 else 1), 0
    while to < outputs:
        at = shapes[layer, _START] + (width + 1) * (to - to % BLOCK) + to % BLOCK
        lanes = WIDE if outputs - to > _HALF else _HALF if outputs - to > NARROW else NARROW
        for row in range(0, rows, GROUP):
            given, sums = inputs[row].ctypes, out[row, to:].ctypes
            if lanes == WIDE:
                _dense_wide(weights.ctypes, at, width, given, inputs.shape[1], sums, out.shape[1], begun, slope)
            elif lanes == _HALF:
                _dense_half(weights.ctypes, at, width, given, inputs.shape[1], sums, out.shape[1], begun, slope)
            else:
                _dense_narrow(weights.ctypes, at, width, given, inputs.shape[1], sums, out.shape[1], begun, slope)
        to += lanes


@helper
def _put_marble(into: Any, index: int, number: int, features: np.ndarray, places: np.ndarray, count: int) -> None:
    weights, shapes, (inputs, units, _, _, _, first_marble, ones), first = into
    row, shape = uint64(first_marble[uint64(first + index)] + number), shapes[_MARBLE_PLACES]
    first_marble[uint64(first + index + 1)] = row + uint64(1)
    first_layer(weights[shape[_START] :], shape, places, ones, count, units[row])
    for at in range(0, MARBLE_WIDTH, NARROW):
        _copy_run(inputs[row].ctypes, at, features.ctypes, at)


@helper
def _put_player(into: Any, index: int, features: np.ndarray, places: np.ndarray, count: int) -> None:
    weights, shapes, (_, _, inputs, units, _, first_marble, ones), first = into
    row, shape = uint64(first + index), shapes[_PLAYER_PLACES]
    if first_marble[row + uint64(1)] < first_marble[row]:  # it has no marble in play
        first_marble[row + uint64(1)] = first_marble[row]
    first_layer(weights[shape[_START] :], shape, places, ones, count, units[row])
    for at in range(0, PLAYER_WIDTH, NARROW):
        _copy_run(inputs[row].ctypes, at, features.ctypes, at)


@helper
def _gather_context(units: np.ndarray, inputs: np.ndarray, width: int, first: int, players: int) -> None:
    """Fill each player's inputs in one game: its units, the mean of all, the next player's and the previous one's."""
    step, share = units.shape[1], float32(1) / float32(players)
    for index in range(players):
        row = inputs[uint64(first + index)].ctypes
        following, previous = index + 1 if index + 1 < players else 0, index - 1 if index else players - 1
        for at in range(0, width, NARROW):
            _copy_run(row, at, units.ctypes, (first + index) * step + at)
        for at in range(0, width, NARROW):
            _sum_rows_run(row, width + at, units.ctypes, first * step + at, step, players, share)
        for at in range(0, width, NARROW):
            _copy_run(row, 2 * width + at, units.ctypes, (first + following) * step + at)
        for at in range(0, width, NARROW):
            _copy_run(row, 3 * width + at, units.ctypes, (first + previous) * step + at)
