"""The pooled network, for training. The game's `PooledNetwork` describes its layers, and plays them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from aggravation_env import Rules, observation_layout
from aggravation_env.common.pooled import SHARED, parts_for, pooled_inputs


def _leaky(sums: Tensor) -> Tensor:
    return nn.functional.leaky_relu(sums, 0.1, inplace=True)


class Pooled(nn.Module):
    """Each layer is one matrix with the biases as its last column, summed over the parts that apply to the rules.

    Only the shared part begins at random. The others learn how some rules differ from the rest.
    """

    def __init__(self, rules: Rules, hidden: Sequence[int], rule_sets: Iterable[Rules]) -> None:
        super().__init__()
        self._rules, layout = rules, observation_layout(rules, "marbles")
        inputs = pooled_inputs(layout["marbles"].shape[-1], layout["players"].shape[-1], hidden)
        linears = map(nn.Linear, inputs, [*hidden, 1])
        first = [torch.column_stack([linear.weight, linear.bias]).detach() for linear in linears]
        self.parts = nn.ModuleDict({SHARED: nn.ParameterList(first)})
        needed = [set(parts_for(one)) for one in rule_sets]
        for part in sorted(set.union(*needed) - set.intersection(*needed)):
            self.parts[part] = nn.ParameterList(map(torch.zeros_like, first))

    def _layers(self, rules: Rules) -> list[tuple[Tensor, Tensor]]:
        parts = [self.parts[part] for part in parts_for(rules) if part in self.parts]
        summed = [sum(others, shared) for shared, *others in zip(*parts, strict=True)]
        return [(layer[:, :-1], layer[:, -1]) for layer in summed]

    def forward(self, observations: Tensor, rules: Rules | None = None) -> Tensor:
        rules, linear = rules or self._rules, nn.functional.linear
        marble, player, summary, *contexts, last = self._layers(rules)
        layout = observation_layout(rules, "marbles")
        marbles, players = layout["marbles"].of(observations), layout["players"].of(observations).flatten(0, 1)
        games, owners, numbers = marbles[..., layout["marbles"].features.index("in_play")].nonzero(as_tuple=True)
        units = _leaky(linear(marbles[games, owners, numbers], *marble))
        units = units.new_zeros(players.shape[0], units.shape[1]).index_add(0, games * rules.players + owners, units)
        own, of_marbles = player[0].split([players.shape[1], units.shape[1]], dim=1)
        units = _leaky(linear(players, own, player[1]).addmm_(units, of_marbles.T))
        units = _leaky(linear(units, *summary)).view(-1, rules.players, len(summary[1]))
        for context in contexts:
            seen = units, units.mean(1, keepdim=True).expand_as(units), units.roll(-1, 1), units.roll(1, 1)
            units = _leaky(linear(torch.cat(seen, 2), *context))
        return linear(units, *last).view(-1, rules.players // rules.sides, rules.sides).sum(1)
