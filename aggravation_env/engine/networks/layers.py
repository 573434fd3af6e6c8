"""Fully connected layers that skip zeros.

Inputs are mostly zero and ReLU zeroes much of the rest, so skipping zeros beats a matrix library. The first layer
takes one row at a time. The others take a group of rows, which share each load of a weight. A unit that is zero in a
row adds nothing to it, so each row's result is independent of the batch that it came in, to the last bit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import binding

from ..features.observations import list_value_inputs
from ..intrinsics import BLOCK, lowest_bit, rectify, sparse_layer
from ..jit import helper, int64, kernel, subroutine
from ..layout import GameRecord, Tables

GROUP = 4  # rows that pass the later layers together
NARROW = 16
# A whole block of sums for each row of a group fits only in the registers of AVX-512.
WIDE = BLOCK if binding.get_host_cpu_features().get("avx512f") else NARROW
_sum_row, _sum_wide, _sum_narrow = sparse_layer(1, BLOCK), sparse_layer(GROUP, WIDE), sparse_layer(GROUP, NARROW)


def packed(layers: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The weights as the layers read them: for each BLOCK of outputs, its biases and then each input's weights."""
    blocks = []
    for weight, bias in layers:
        padded = np.zeros((1 + weight.shape[1], -(-len(bias) // BLOCK) * BLOCK), np.float32)
        padded[0, : len(bias)], padded[1:, : len(bias)] = bias, weight.T
        blocks += [block.ravel() for block in np.hsplit(padded, padded.shape[1] // BLOCK)]
    return aligned(np.concatenate(blocks))


def scratch_for(widths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Working memory for one call: a row's nonzero `columns`, their `values`, and `work`.

    The two halves of `work` take turns to hold a layer's inputs and its outputs, for a group of rows.
    """
    size = (int(widths.max()) // BLOCK + 2) * BLOCK
    work = aligned(np.zeros(2 * GROUP * size, np.float32)).reshape(2, GROUP, size)
    return np.empty(size, np.int32), np.empty(size, np.float32), work


def aligned(weights: np.ndarray) -> np.ndarray:
    """A copy that begins on a cache line, so that no vector load straddles two."""
    room = np.empty(len(weights) + 16, np.float32)
    start = -room.__array_interface__["data"][0] % 64 // 4
    room[start : start + len(weights)] = weights
    return room[start : start + len(weights)]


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
    """Run a network on each row of `inputs`. `columns`, `values` and `work` come from `scratch_for`."""
    for first in range(0, len(inputs), GROUP):
        rows = min(GROUP, len(inputs) - first)
        for row in range(rows):
            count, given = 0, inputs[first + row]
            for column in range(widths[0]):
                columns[np.uint64(count)], values[np.uint64(count)] = column, given[column]
                count += given[column] != 0
            first_layer(weights, widths, columns, values, count, work[0, row])
        half = _later_layers(weights, widths, tanh, columns, work, rows)
        for row in range(rows):
            for unit in range(widths[-1]):
                out[first + row, unit] = work[half, row, unit]


@kernel
def network_values(
    weights: np.ndarray,
    widths: np.ndarray,
    tanh: bool,
    columns: np.ndarray,
    values: np.ndarray,
    work: np.ndarray,
    tables_array: np.ndarray,
    games: np.ndarray,
    is_reply: bool,
    out: np.ndarray,
) -> None:
    """Run a value network on the observation "values" of each game, and fill `out` with each side's chance."""
    tables = tables_array[0]
    for first in range(0, len(games), GROUP):
        rows = min(GROUP, len(games) - first)
        for row in range(rows):
            game = games[first + row]
            count = list_value_inputs(tables, game, int64(game.player), _append_input, (columns, values))
            first_layer(weights, widths, columns, values, count, work[0, row])
        half = _later_layers(weights, widths, tanh, columns, work, rows)
        for row in range(rows):
            write_chances(tables, games[first + row], work[half, row], is_reply, out[first + row])


@helper
def first_layer(
    weights: np.ndarray, widths: np.ndarray, columns: np.ndarray, values: np.ndarray, count: int, out: np.ndarray
) -> None:
    """Fill `out`, one row of `work[0]`, from the `count` inputs in `columns` and `values`."""
    for to in range(0, widths[1], BLOCK):
        _sum_row(weights.ctypes, (widths[0] + 1) * to, columns.ctypes, count, values.ctypes, out[to:].ctypes, 0)


@helper
def _activate(units: np.ndarray, rows: int, width: int, tanh: bool, columns: np.ndarray) -> int:
    """Apply the activation in place. Lists in `columns` the units that any row needs, and returns how many."""
    if tanh:
        for unit in range(width):
            columns[unit] = unit
            for row in range(rows):
                units[row, unit] = math.tanh(units[row, unit])
        return width
    count = 0
    for first in range(0, width, BLOCK):
        active = 0
        for row in range(rows):
            active |= rectify(units[row].ctypes, first)
        if width - first < BLOCK:
            active &= (1 << width - first) - 1
        while active:
            columns[np.uint64(count)] = first + lowest_bit(active)
            active &= active - 1
            count += 1
    return count


@subroutine
def _later_layers(
    weights: np.ndarray, widths: np.ndarray, tanh: bool, columns: np.ndarray, work: np.ndarray, rows: int
) -> int:
    """Take the first `rows` of `work[0]` through the other layers. Returns which half of `work` has the outputs."""
    at = half = 0
    for layer in range(2, len(widths)):
        at += (widths[layer - 2] + 1) * ((widths[layer - 1] + BLOCK - 1) // BLOCK * BLOCK)
        inputs, width, to = work[half], widths[layer - 1], 0
        count, half = _activate(inputs, rows, width, tanh, columns), 1 - half
        while to < widths[layer]:
            first = at + (width + 1) * (to - to % BLOCK) + to % BLOCK
            out = work[half, 0, to:].ctypes
            if widths[layer] - to > 2 * NARROW:
                _sum_wide(weights.ctypes, first, columns.ctypes, count, inputs.ctypes, out, work.shape[2])
                to += WIDE
            else:
                _sum_narrow(weights.ctypes, first, columns.ctypes, count, inputs.ctypes, out, work.shape[2])
                to += NARROW
    return half


@helper
def _append_input(lists: tuple[np.ndarray, np.ndarray], count: int, column: int, value: float) -> int:
    lists[0][count], lists[1][count] = column, value
    return count + (value != 0)


@helper
def write_chances(tables: Tables, game: GameRecord, logits: np.ndarray, is_reply: bool, out: np.ndarray) -> None:
    """The softmax of `logits`, which begin with the side to roll, into `out`, which goes by side.

    The logits of a best reply are each side's own log odds.
    """
    top, total = logits[0], np.float32(0)
    for offset in range(1, tables.sides):
        top = max(top, logits[offset])
    for offset in range(tables.sides):
        logits[offset] = math.exp(-logits[offset] if is_reply else logits[offset] - top)
        total += logits[offset]
    side = int64(tables.side[game.player])
    for offset in range(tables.sides):
        out[side] = 1 / (1 + logits[offset]) if is_reply else logits[offset] / total
        side = side + 1 if side + 1 < tables.sides else 0
