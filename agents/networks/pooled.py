"""The pooled network, for training. The game's `PooledNetwork` describes its layers, and plays them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from aggravation_env import InputError, Rules, observation_layout, observation_size
from aggravation_env.common.pooled import LEAK, SHARED, count_layers, is_of_option, part_name, parts_for, pooled_inputs
from aggravation_env.common.tensor_file import Tensors

# An option's part is scaled down, so that it learns more slowly under any optimizer. It is trained mostly at the common
# tables. At the full rate it drifts in the weights that only the rare ones use, until their play is worse than random.
_OPTION_SCALE = 1 / 8


def _leaky(sums: Tensor) -> Tensor:
    return nn.functional.leaky_relu(sums, LEAK, inplace=True)


def _parts_of(rule_sets: Iterable[Rules]) -> tuple[list[str], list[str]]:
    """The parts that apply to all these rules, which one shared part stands for, and those that apply to some."""
    needed = [set(parts_for(rules)) for rules in rule_sets]
    always = set.intersection(*needed)
    return sorted(always), sorted(set.union(*needed) - always)


def regrouped(tensors: Tensors, rule_sets: Iterable[Rules]) -> Tensors:
    """A pooled network's weights in the parts that one for these rules has. Each set's layers stay the same."""
    always, sometimes = _parts_of(rule_sets)
    found = {}
    for layer in range(count_layers(tensors)):
        nothing = np.zeros_like(tensors[part_name(SHARED, layer)])
        parts = {part: tensors.get(part_name(part, layer), nothing) for part in [*always, *sometimes]}
        found[part_name(SHARED, layer)] = sum((parts[part] for part in always), nothing)
        found |= {part_name(part, layer): parts[part] for part in sometimes}
    return found


class Pooled(nn.Module):
    """Each layer is one matrix with the biases as its last column, summed over the parts that apply to the rules.

    Only the shared part begins at random. The others learn how some rules differ from the rest.
    """

    def __init__(self, rules: Rules, hidden: Sequence[int], rule_sets: Sequence[Rules]) -> None:
        super().__init__()
        self._only_rules, layout = rules if len(rule_sets) == 1 else None, observation_layout(rules, "marbles")
        inputs = pooled_inputs(layout["marbles"].shape[-1], layout["players"].shape[-1], hidden)
        linears = map(nn.Linear, inputs, [*hidden, 1])
        first = [torch.column_stack([linear.weight, linear.bias]).detach() for linear in linears]
        self.parts = nn.ModuleDict({SHARED: nn.ParameterList(first)})
        for part in _parts_of(rule_sets)[1]:
            self.parts[part] = nn.ParameterList(map(torch.zeros_like, first))

    def scales(self) -> dict[str, float]:
        """The parameters that are scaled, by name. A checkpoint holds the products, which play only adds up."""
        return {
            part_name(part, layer): _OPTION_SCALE
            for part in filter(is_of_option, self.parts)
            for layer, _ in enumerate(self.parts[part].parameters())
        }

    def _layers(self, rules: Rules) -> list[tuple[Tensor, Tensor]]:
        summed: list[Tensor] = list(self.parts[SHARED].parameters())
        for part in parts_for(rules):
            if part != SHARED and part in self.parts:
                scale = _OPTION_SCALE if is_of_option(part) else 1.0
                pairs = zip(summed, self.parts[part].parameters(), strict=True)
                summed = [layer.add(more, alpha=scale) for layer, more in pairs]
        return [(layer[:, :-1], layer[:, -1]) for layer in summed]

    def forward(self, observations: Tensor, rules: Rules | None = None) -> Tensor:
        rules, linear = rules or self._only_rules, nn.functional.linear
        if rules is None or observations.shape[1:] != (observation_size(rules, "marbles"),):
            raise InputError('Call this network as network(observations, rules), with "marbles" of those same rules.')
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
