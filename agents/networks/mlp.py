"""Plain fully connected networks."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn


def mlp(widths: Sequence[int]) -> nn.Sequential:
    """Linear layers with ReLU between them. They are numbered as checkpoints number them."""
    layers = collections.OrderedDict[str, nn.Module]()
    for index, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        if index:
            layers[f"relu_{index}"] = nn.ReLU(inplace=True)
        layers[str(index)] = last = nn.Linear(inputs, outputs)
    with torch.no_grad():
        last.weight.mul_(0.1)  # so that an untrained policy is nearly uniform
    return nn.Sequential(layers)


def is_mlp(module: nn.Module) -> bool:
    """Whether `module` does exactly what the game's compiled `Network` does with its weights."""
    if type(module) is not nn.Sequential:
        return False
    kinds = [type(layer) for layer in module]
    alternating = kinds == [nn.Linear, nn.ReLU] * (len(kinds) // 2) + [nn.Linear]
    names = [name.rpartition(".")[2] for name in module.state_dict()]
    return alternating and names == ["weight", "bias"] * (len(kinds) // 2 + 1)


class ActorCritic(nn.Module):
    """One MLP for the logits and another for the value."""

    def __init__(self, size: int, actions: int, hidden: Sequence[int], value_hidden: Sequence[int]) -> None:
        super().__init__()
        self.policy, self.critic = mlp([size, *hidden, actions]), mlp([size, *value_hidden, 1])

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(observations), self.critic(observations)[:, 0]
