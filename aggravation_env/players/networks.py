"""Networks as players: policies, which give each action a logit, and value networks. None needs torch."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine.features.marble_sets import racing_tables
from ..engine.features.marbles import encounter_tables
from ..engine.features.observations import MOVE_FEATURES, STANDINGS, write_move_inputs
from ..engine.networks.layers import network_values, packed, run_rows, scratch_for
from ..engine.networks.pooled import packed_pooled, pooled_scratch, pooled_values
from ..engine.positions import count_successors
from ..formats.checkpoint import FEWEST_HIDDEN, MAX_LAYERS, Layer, layer_widths, pooled_inputs
from ..observations import DEFAULT_OBSERVATION, Observation, checked_observation, observation_layout, observation_size
from ..rules import Rules
from ..states import States
from ..util.checks import InputError, flag, shown
from .base import LoadedPlayer, answer_of, best_or_sampled, checked_numbers, masked_scores
from .values import CompiledValuePlayer


class Network:
    """Fully connected layers in compiled code, for play and not for training. Call it on inputs [n, widths[0]].

    It skips inputs that are zero, so on observations it is several times as fast as a matrix library. A row's
    result does not depend on its batch, and several threads may call it at once.

    Args:
        layers: For each layer its weight [outputs, inputs] and its bias [outputs], as `torch.nn.Linear` has them,
            in NumPy arrays or detached tensors. They are copied.
        tanh: Put tanh between the layers, in place of ReLU.

    Attributes:
        widths: The number of inputs, then each layer's number of outputs.

    Raises:
        InputError: The layers do not fit each other, are not finite, or exceed 32 layers of 8,192.
    """

    def __init__(self, layers: Sequence[tuple[Any, Any]], tanh: bool = False) -> None:
        self._layers = _copied_layers(layers)
        self.widths, self._tanh = tuple(layer_widths(self._layers)), flag("tanh", tanh)
        self._weights, self._widths = packed(self._layers), np.array(self.widths, np.int64)

    @property
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """A copy of each layer's weight and bias."""
        return _copied_layers(self._layers)

    def _arguments(self) -> tuple[Any, ...]:
        """The network and fresh scratch arrays, as kernels take them."""
        return self._weights, self._widths, self._tanh, *scratch_for(self._widths)

    def __call__(self, inputs: Any) -> np.ndarray:
        """float32 [n, widths[-1]]: the last layer's outputs for `inputs`. Rows with several axes are flattened."""
        rows = np.require(inputs, np.float32, ["C", "W", "A", "E"])
        if rows.ndim > 2 and math.prod(rows.shape[1:]) == self.widths[0]:
            rows = rows.reshape(len(rows), self.widths[0])
        if rows.shape[1:] != self.widths[:1]:
            raise InputError(f"The network takes an array of shape (n, {self.widths[0]}), not {rows.shape}.")
        out = np.empty((len(rows), self.widths[-1]), np.float32)
        run_rows(*self._arguments(), rows, out)  # type: ignore[call-arg]
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self._layers, self._tanh)


class ValueNetwork(CompiledValuePlayer):
    """A value player from a `Network`, as `champion-v1` is. It runs wholly in compiled code.

    Args:
        network: From the "values" observation to one logit for each side, in turn order from the side to roll.
        rules: The rules.
        name: What results call it.
        depth: How many rolls it searches ahead, from 0 to 4.
        is_reply: It was trained against fixed opponents. Each logit is then the log odds of that side against them.

    Raises:
        InputError: The network's inputs or outputs do not fit the rules.
    """

    def __init__(
        self, network: Network, rules: Rules, *, name: str = "value network", depth: int = 0, is_reply: bool = False
    ) -> None:
        super().__init__(name, rules, depth)
        self.is_reply = flag("is_reply", is_reply)
        self._network = _require_widths(network, name, rules, observation_size(rules, "values"), rules.sides)

    @property
    def network(self) -> Network:
        """Its network. `make_player("champion-v1").network.layers` are that champion's weights."""
        return self._network

    def _estimate(self, states: States) -> np.ndarray:
        values = np.empty((len(states), self.rules.sides), np.float32)
        network_values(*self._network._arguments(), racing_tables(self.rules), states._games, self.is_reply, values)  # type: ignore[call-arg]
        return values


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
        is_reply: As in `ValueNetwork`.

    Raises:
        InputError: The layers are not as described, or are not finite.
    """

    def __init__(
        self,
        layers: Sequence[tuple[Any, Any]],
        rules: Rules,
        *,
        name: str = "pooled network",
        depth: int = 0,
        is_reply: bool = False,
    ) -> None:
        super().__init__(name, rules, depth)
        self.is_reply = flag("is_reply", is_reply)
        self._layers = _copied_layers(layers)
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
        return _copied_layers(self._layers)

    def _estimate(self, states: States) -> np.ndarray:
        rules, values = self.rules, np.empty((len(states), self.rules.sides), np.float32)
        scratch = pooled_scratch(self._shapes)
        pooled_values(
            self._weights, self._shapes, scratch, encounter_tables(rules), states._games, self.is_reply, values
        )
        return values


class _Policy(LoadedPlayer):
    """A player with a logit for each action. A subclass gives `_logits`, with minus infinity for illegal actions."""

    def _scores(self, states: States) -> np.ndarray:
        return self._logits(states)

    def _act(self, states: States) -> np.ndarray:
        return best_or_sampled(self._logits(states), states, self.sample)


class PolicyPlayer(_Policy):
    """A player from a policy. It masks the logits, and plays the best action or samples one.

    In environments and matches it samples from each game's own seed, so results do not depend on the batch.

    Args:
        logits: A `Network`, or any function, from observations [n, size] to logits [n, actions]. Each call
            gets a new NumPy array, which it may keep or change.
        rules: The rules.
        observation: What it is shown: one of `OBSERVATION_NAMES`, or an `Observation`.
        name: What results call it.
        sample: Sample from the softmax of the legal logits.
        seed: Fixes the sampling when you call `act` or `choose` yourself.

    Raises:
        InputError: The observation is unknown, or a `Network` does not fit it and the rules.
    """

    observation: str | Observation

    def __init__(
        self,
        logits: Callable[[np.ndarray], Any],
        rules: Rules,
        *,
        observation: str | Observation = DEFAULT_OBSERVATION,
        name: str = "policy",
        sample: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(name, rules, seed)
        if not callable(logits):
            raise InputError(f"logits must be a function of observations, not {shown(logits)}.")
        self._function, self.observation = logits, checked_observation(observation)
        self.sample = flag("sample", sample)
        self.deterministic = not sample
        self.thread_safe = isinstance(logits, Network) and isinstance(self.observation, str)
        if isinstance(logits, Network):
            _require_widths(logits, name, rules, observation_size(rules, observation), rules.num_actions)

    def _ask(self, states: States) -> Any:
        return self._function(states.observe(self.observation))

    def _logits(self, states: States) -> np.ndarray:
        if isinstance(self._function, Network):  # ours, so a fault in it is not the user's
            return np.where(states.action_masks().view(bool), _finite(self._ask(states)), -np.inf)
        answer = answer_of(self.name, self._ask, states)
        logits = checked_numbers(self.name, answer, states, self.rules.num_actions, "action")
        return masked_scores(self.name, logits, states)


class MoveScorer(_Policy):
    """A policy from a `Network` that scores each legal move, as the default PPO network does. It runs in compiled code.

    Args:
        network: To one logit, from a move's row of "moves" followed by the "standings". Both are parts of the
            observation "moves": see `observation_layout`.
        rules: The rules.
        name: What results call it.
        sample: Sample from the softmax of the logits.
        seed: Fixes the sampling when you call `act` or `choose` yourself.

    Raises:
        InputError: The network's inputs or outputs do not fit the rules.
    """

    observation = "moves"

    def __init__(
        self,
        network: Network,
        rules: Rules,
        *,
        name: str = "move scorer",
        sample: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(name, rules, seed)
        inputs = MOVE_FEATURES + STANDINGS * rules.players
        self._network = _require_widths(network, name, rules, inputs, 1)
        self.sample, self.deterministic = flag("sample", sample), not sample

    def _logits(self, states: States) -> np.ndarray:
        count = count_successors(states._games)
        places, inputs = np.empty(count, np.int64), np.zeros((count, self._network.widths[0]), np.float32)
        write_move_inputs(racing_tables(self.rules), states._games, places, inputs)
        logits = np.full((len(states), self.rules.num_actions), -np.inf, np.float32)
        logits.put(places, _finite(self._network(inputs)))
        return logits


def _copied_layers(layers: Sequence[tuple[Any, Any]]) -> list[Layer]:
    try:
        return [(np.asarray(weight, np.float32).copy(), np.asarray(bias, np.float32).copy()) for weight, bias in layers]
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"layers must be pairs of arrays, weight and bias, not {shown(layers)} ({error}).") from None


def _require_widths(network: Network, name: str, rules: Rules, inputs: int, outputs: int) -> Network:
    if not isinstance(network, Network):
        raise InputError(f"network must be a Network, not {shown(network)}.")
    if (network.widths[0], network.widths[-1]) != (inputs, outputs):
        raise InputError(
            f"The network of {name} has the wrong inputs or outputs for {rules!r}: {network.widths[0]} and "
            f"{network.widths[-1]}, where {inputs} and {outputs} are needed."
        )
    return network


def _finite(logits: np.ndarray) -> np.ndarray:
    """`logits` without infinities. Finite weights can still overflow, as in a run that is about to diverge."""
    return logits if np.isfinite(logits).all() else np.nan_to_num(logits, copy=False)
