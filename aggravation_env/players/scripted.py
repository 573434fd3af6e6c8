"""The scripted players. How each one scores a move is in `engine/scripted.py`."""

from __future__ import annotations

import numpy as np

from ..engine.scripted import RANDOM, SCRIPTED, scripted_actions
from ..engine.tables import tables_for
from ..rules import Rules
from ..states import States
from .base import LoadedPlayer


class ScriptedPlayer(LoadedPlayer):
    _script: int

    def __init__(self, name: str, rules: Rules) -> None:
        super().__init__(name, rules)
        self._script = SCRIPTED.index(name)
        self.deterministic = self._script != RANDOM

    def _act(self, states: States) -> np.ndarray:
        actions = np.empty(len(states), np.int64)
        scripted_actions(tables_for(self.rules), states._games, self._script, actions)
        return actions
