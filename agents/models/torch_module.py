"""A `torch.nn.Module` as a player."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from aggravation_env import InputError
from aggravation_env.formats.checkpoint import Layer
from aggravation_env.formats.model import LoadOptions, Model
from aggravation_env.formats.tensor_file import Tensors
from aggravation_env.util.imports import signature_of, takes


@contextlib.contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Its owner may be training it, with some of its parts frozen, so each part's mode is put back."""
    modes = [(part, part.training) for part in module.modules()]
    changes = any(training for _, training in modes)
    try:
        if changes:
            module.eval()
        with torch.no_grad():
            yield
    finally:
        for part, training in modes if changes else ():
            if part.training != training:
                part.train(training)  # this sets its own parts too, and they come later in the list


@dataclasses.dataclass(frozen=True)
class TensorCall:
    """Calls a module, or a function of it and its inputs, with tensors like its weights."""

    module: nn.Module
    mask_type: torch.dtype | None = None  # None if it takes no masks
    mask_name: str | None = None  # if they go by keyword
    function: Callable[..., Any] | None = None

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        tensors = itertools.chain(self.module.parameters(), self.module.buffers())
        like = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0, dtype=torch.float32))
        given = torch.from_numpy(observations).to(like.device, like.dtype)
        forward = functools.partial(self.function, self.module) if self.function else self.module
        with evaluating(self.module):
            if self.mask_type is None:
                return forward(given)
            legal = torch.from_numpy(masks).to(like.device, self.mask_type)
            return forward(given, **{self.mask_name: legal}) if self.mask_name else forward(given, legal)


@dataclasses.dataclass(frozen=True)
class _ArrayCall:
    """A module that is written as a function from NumPy observations and masks to actions is called as one."""

    module: nn.Module

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        with evaluating(self.module):
            actions = self.module(observations, masks)
        if np.ndim(actions) != 1:
            raise TypeError("it takes no NumPy arrays")
        return actions


def wrap(module: nn.Module, name: str, options: LoadOptions) -> Model:
    """The wrapper that `pyproject.toml` announces to the resolver."""
    if getattr(module.forward, "__func__", None) is nn.Module.forward and not _has_own_call(module):
        parts = ", ".join(f".{part}" for part, _ in module.named_children())
        raise InputError(f"{name} has no forward method. Pass the part of it that gives the logits: one of {parts}.")
    if any(map(nn.parameter.is_lazy, module.parameters())) and not options.observation:
        raise InputError(f"{name} has no input size yet. Name its observation with observation= or --observation.")
    signature = signature_of(module.forward)
    later = list(signature.parameters.values())[1:] if signature else []
    named = next((one for one in later if "mask" in one.name.lower() and one.kind != one.POSITIONAL_ONLY), None)
    keyword = named.name if named else None
    masked = [TensorCall(module, kind, keyword) for kind in (torch.bool, torch.float32)]
    if not named and not takes(module.forward, 2):
        return Model([TensorCall(module)])
    if named or not takes(module.forward, 1) or _has_own_call(module):
        return Model([_ArrayCall(module), *masked, TensorCall(module)], default_observation="moves")
    # A second argument that can be left out may be anything, and a compiled module does not say what it takes.
    return Model([_ArrayCall(module), TensorCall(module), *masked])


def _has_own_call(module: nn.Module) -> bool:
    """As a user's class, and not as one of torch's wrappers."""
    owner = next(base for base in type(module).__mro__ if "__call__" in vars(base))
    return not owner.__module__.startswith("torch.")


def sequential(layers: Sequence[Layer], activation: str, others: Tensors) -> nn.Sequential:
    """Linear layers with one of torch's activations between them, whose own weights are in `others`."""
    module, state = nn.Sequential(), dict(others)
    for weight, bias in layers:
        if len(module):
            module.append(getattr(nn, activation)())
        state |= {f"{len(module)}.weight": weight, f"{len(module)}.bias": bias}
        module.append(nn.utils.skip_init(nn.Linear, weight.shape[1], len(bias)))
    module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
    return module.eval()
