"""Plain fully connected networks."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from aggravation_env import InputError, Network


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


def as_network(module: nn.Module) -> Network | None:
    """The game's compiled network, if `module` is a `Sequential` of linear layers and ReLU that fits in one."""
    if type(module) is not nn.Sequential:
        return None
    count, state = len(module) // 2 + 1, module.state_dict()
    alternating = [type(layer) for layer in module] == ([nn.Linear, nn.ReLU] * count)[:-1]
    if not alternating or [name.rpartition(".")[2] for name in state] != ["weight", "bias"] * count:
        return None
    tensors = list(state.values())
    with contextlib.suppress(InputError):
        return Network(list(zip(tensors[::2], tensors[1::2], strict=True)))
    return None


class ActorCritic(nn.Module):
    """One MLP for the logits and another for the value."""

    def __init__(self, size: int, actions: int, hidden: Sequence[int], value_hidden: Sequence[int]) -> None:
        super().__init__()
        self.policy, self.critic = mlp([size, *hidden, actions]), mlp([size, *value_hidden, 1])

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(observations), self.critic(observations)[:, 0]
