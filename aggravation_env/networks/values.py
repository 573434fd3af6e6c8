"""The value network: its inputs (the encoding "values-v1"), and each side's chance from its outputs.

Players come in turn order from the one to roll. Each has one input for every hole, and SUMMARY more.
"""

from __future__ import annotations

import math

import numpy as np

from ..board import BASE, Board
from ..engine.hands import racing_tables, solo_rolls, solo_rolls_after
from ..engine.jit import helper, kernel
from ..engine.layout import State, Tables
from ..engine.moves import wide
from ..engine.tactics import hit_chance
from ..lookahead import Estimator
from ..rules import Rules
from .layers import Network, run_layers

SUMMARY = 6


def input_size(rules: Rules) -> int:
    return rules.players * (len(Board(rules).holes) + SUMMARY)


@helper
def _list_inputs(tables: Tables, game: State, columns: np.ndarray, values: np.ndarray) -> int:
    """Write the inputs that may be nonzero. Returns how many; a column can come more than once."""
    count, at, player = 0, 0, wide(game.player)
    per_race, per_marble = 1.0 / tables.solitaire[0], 1.0 / tables.rolls_left[BASE]
    for _ in range(tables.players):
        left = solo_rolls(tables, game, player)
        dangers = risk = risk_now = worst = 0.0
        for slot in range(tables.marbles):
            hole = wide(game.marbles[player, slot])
            columns[count], values[count] = at + hole, 1.0 if hole != BASE else 0.5
            count += 1
            if hole == BASE or tables.is_home[hole]:
                continue
            safe, hit_now = 1.0, 0.0
            for rival in range(tables.players):
                theirs = tables.seen_by[player, hole, rival]
                if theirs >= 0 and tables.side[rival] != tables.side[player]:
                    chance = hit_chance(tables, game, rival, wide(theirs))
                    safe *= 1.0 - chance
                    hit_now = chance if rival == game.player else hit_now
            if safe < 1.0:
                loss = (solo_rolls_after(tables, game, player, hole, wide(BASE)) - left) * per_marble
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
            columns[count], values[count] = at, value
            count += value != 0
            at += 1
        player = player + 1 if player + 1 < tables.players else 0
    return count


@kernel
def _write_inputs(
    tables: np.ndarray, games: np.ndarray, columns: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(games)):
        for index in range(_list_inputs(tables[0], games[row], columns, values)):
            out[row, columns[index]] += values[index]


def inputs_of(rules: Rules, games: np.ndarray) -> np.ndarray:
    """Dense input rows, for training."""
    size = input_size(rules)
    out, scratch = (
        np.zeros((len(games), size), np.float32),
        (np.empty(size, np.int32), np.empty(size, np.float32)),
    )
    _write_inputs(racing_tables(rules), games, *scratch, out)
    return out


@kernel
def _estimate(
    weights: np.ndarray,
    widths: np.ndarray,
    tanh: bool,
    columns: np.ndarray,
    values: np.ndarray,
    logits: np.ndarray,
    tables_array: np.ndarray,
    games: np.ndarray,
    out: np.ndarray,
) -> None:
    tables = tables_array[0]
    for row in range(len(games)):
        count = _list_inputs(tables, games[row], columns, values)
        run_layers(weights, widths, tanh, columns, values, count, logits)
        top, total = logits[0], np.float32(0)
        for offset in range(1, tables.sides):
            top = max(top, logits[offset])
        for offset in range(tables.sides):
            logits[offset] = math.exp(logits[offset] - top)
            total += logits[offset]
        side = wide(tables.side[games[row].player])
        for offset in range(tables.sides):
            out[row, side] = logits[offset] / total
            side = side + 1 if side + 1 < tables.sides else 0


class ValueNetwork(Estimator):
    """A network whose outputs are the sides' logits, in turn order from the side to roll."""

    def __init__(self, name: str, rules: Rules, network: Network) -> None:
        if (network.widths[0], network.widths[-1]) != (input_size(rules), rules.sides):
            raise ValueError(f"The network of {name} has the wrong inputs or outputs for {rules!r}.")
        self.name, self.rules, self.network = name, rules, network

    def estimate(self, games: np.ndarray) -> np.ndarray:
        out = np.empty((len(games), self.rules.sides), np.float32)
        _estimate(*self.network.workspace(), racing_tables(self.rules), games, out)  # type: ignore[call-arg]
        return out
