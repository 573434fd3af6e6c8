"""The pooled value network, run without torch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..common.checkpoint import MAX_LAYERS, layer_widths
from ..common.checks import InputError
from ..common.pooled import FEWEST_HIDDEN, pooled_inputs
from ..engine.encounters import encounter_tables
from ..engine.pooled import packed_pooled, pooled_scratch, pooled_values
from ..observations import observation_layout
from ..rules import Rules
from ..states import States
from .networks import copied_layers
from .values import CompiledValuePlayer


class PooledNetwork(CompiledValuePlayer):
    """A value player that applies the same layers to every marble and to every player, as `champion-v2` does.

    It reads the observation "marbles", and runs wholly in compiled code. Layers of the same shapes fit all rules.
    Leaky ReLU with a slope of 0.1 follows each but the last. A layer's inputs are joined in the order given:

    1. The marble layer takes the row of each marble in play.
    2. The player layer takes a player's row, and the sum of its marbles' units.
    3. The summary layer takes the player layer's units.
    4. One or more context layers each take the units of the layer before: the player's own, the mean of all players',
       the next player's and the previous player's.
    5. The last layer has one output. A side's logit is the sum of that over its players.

    Args:
        layers: For each layer its weight [outputs, inputs] and its bias [outputs], as in `Network`. They are copied.
        rules: The rules.
        name: What results call it.
        depth: How many rolls it searches ahead, from 0 to 4.

    Raises:
        InputError: The layers are not as described, or are not finite.
    """

    def __init__(
        self, layers: Sequence[tuple[Any, Any]], rules: Rules, *, name: str = "pooled network", depth: int = 0
    ) -> None:
        super().__init__(name, rules, depth)
        self._layers = copied_layers(layers)
        if not FEWEST_HIDDEN < len(self._layers) <= MAX_LAYERS:
            raise InputError(f"{name} needs {FEWEST_HIDDEN + 1} to {MAX_LAYERS} layers, not {len(self._layers)}.")
        inputs, outputs = zip(*(layer_widths([layer]) for layer in self._layers), strict=True)
        layout = observation_layout(rules, "marbles")
        needed = pooled_inputs(layout["marbles"].shape[-1], layout["players"].shape[-1], outputs[:-1])
        if list(inputs) != needed or outputs[-1] != 1:
            raise InputError(
                f"The layers of {name} do not fit each other: their weights are {[w.shape for w, _ in self._layers]}, "
                f"where {list(zip([*outputs[:-1], 1], needed, strict=True))} are needed."
            )
        self._weights, self._shapes = packed_pooled(self._layers)

    @property
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """A copy of each layer's weight and bias. `make_player("champion-v2", rules).layers` are that champion's."""
        return copied_layers(self._layers)

    def _estimate(self, states: States) -> np.ndarray:
        rules, values = self.rules, np.empty((len(states), self.rules.sides), np.float32)
        scratch = pooled_scratch(self._shapes)
        pooled_values(self._weights, self._shapes, scratch, encounter_tables(rules), states._games, values)
        return values
