"""The value network: its inputs (the observation "values"), and each side's chance from its outputs.

Players come in turn order. Each has one input for every hole, and six that sum up its race and its risks.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..board import BASE
from .jit import helper, kernel
from .layers import GROUP, first_layer, later_layers
from .layout import GameRecord, Tables
from .marble_sets import solo_rolls, solo_rolls_after
from .moves import int64, uint64
from .tactics import hit_chance, other_player


@helper
def list_inputs(tables: Tables, game: GameRecord, player: int, put: Any, into: Any) -> int:
    """Call `count = put(into, count, column, value)` for each input that may be nonzero, beginning with `player`'s.

    A column can come more than once, and then its values add up. Returns the last count.
    """
    count = at = int64(0)
    per_race, per_marble = 1.0 / tables.solitaire[0], 1.0 / tables.rolls_left[BASE]
    for _ in range(tables.players):
        left = solo_rolls(tables, game, player)
        dangers = risk = risk_now = worst = 0.0
        for slot in range(tables.marbles):
            hole = int64(game.marbles[player, slot])
            count = put(into, count, at + hole, 1.0 if hole != BASE else 0.5)
            if hole == BASE or tables.is_home[hole]:
                continue
            safe, hit_now = 1.0, 0.0
            for others in range(tables.players - 1):
                other = other_player(player, others)
                chance = hit_chance(tables, game, other, uint64(tables.seen_by_rival[player, hole, other]))
                safe *= 1.0 - chance
                hit_now = chance if other == game.player else hit_now
            if safe < 1.0:
                loss = (solo_rolls_after(tables, game, player, hole, int64(BASE)) - left) * per_marble
                dangers += 1.0 - safe
                risk += (1.0 - safe) * loss
                risk_now += hit_now * loss
                worst = max(worst, (1.0 - safe) * loss)
        at += tables.center + 1
        share = left * per_race
        for value in (
            4.0 * share - 2.0,
            6.0 * math.sqrt(share) - 4.0,
            2.0 * dangers,
            4.0 * risk,
            4.0 * risk_now,
            4.0 * worst,
        ):
            count = put(into, count, at, value)
            at += 1
        player = player + 1 if player + 1 < tables.players else 0
    return count


@helper
def _append_input(lists: tuple[np.ndarray, np.ndarray], count: int, column: int, value: float) -> int:
    lists[0][count], lists[1][count] = column, value
    return count + (value != 0)


@helper
def write_chances(tables: Tables, game: GameRecord, logits: np.ndarray, out: np.ndarray) -> None:
    top, total = logits[0], np.float32(0)
    for offset in range(1, tables.sides):
        top = max(top, logits[offset])
    for offset in range(tables.sides):
        logits[offset] = math.exp(logits[offset] - top)
        total += logits[offset]
    side = int64(tables.side[game.player])
    for offset in range(tables.sides):
        out[side] = logits[offset] / total
        side = side + 1 if side + 1 < tables.sides else 0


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
    out: np.ndarray,
) -> None:
    tables = tables_array[0]
    for first in range(0, len(games), GROUP):
        rows = min(GROUP, len(games) - first)
        for row in range(rows):
            game = games[first + row]
            count = list_inputs(tables, game, int64(game.player), _append_input, (columns, values))
            first_layer(weights, widths, columns, values, count, work[0, row])
        half = later_layers(weights, widths, tanh, columns, work, rows)
        for row in range(rows):
            write_chances(tables, games[first + row], work[half, row], out[first + row])
