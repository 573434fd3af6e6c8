"""`race`: a cheap value estimate for any rules, from the rolls that each side would need alone on the board."""

from __future__ import annotations

import numpy as np

from ..engine.marble_sets import racing_tables
from ..engine.race import known_moves, race_luck, race_record, race_values
from ..rules import Rules
from ..states import States
from .values import CompiledValuePlayer


class RacePlayer(CompiledValuePlayer):
    def __init__(self, rules: Rules) -> None:
        super().__init__("race", rules)

    def _estimate(self, states: States) -> np.ndarray:
        values = np.empty((len(states), self.rules.sides), np.float32)
        race_values(racing_tables(self.rules), states._games, race_record(self.rules).copy(), values)
        return values

    def _luck(self, states: States, sides: np.ndarray) -> np.ndarray:
        if self.depth:
            return super()._luck(states, sides)
        luck, race = np.empty(len(states)), race_record(self.rules).copy()
        race_luck(racing_tables(self.rules), states._games, sides, race, known_moves(self.rules), luck)
        return luck
