"""A `torch.nn.Module` as a player."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from aggravation_env import InputError
from aggravation_env.formats.checkpoint import Layer
from aggravation_env.formats.model import Model
from aggravation_env.formats.tensor_file import Tensors
from aggravation_env.util.imports import parameters_of, takes_masks

_ANY_ARGUMENTS = [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]
_ADVICE = (
    "\nA module gets tensors: observations in batches of any size and, if it takes a second argument, boolean masks. "
    "To call it in another way, wrap it in a function of NumPy observations and masks."
)


def module_model(module: nn.Module, name: str) -> Model:
    """A user's module. Its signature says whether it takes masks, and its first layer how large its input is."""
    inner = _unwrapped(module)
    policies = sys.modules.get("stable_baselines3.common.policies")
    if policies and isinstance(inner, policies.BasePolicy):
        raise InputError(
            f"{name} is a Stable-Baselines3 policy, which records neither its rules nor whether its observations were "
            "normalized. Pass the model itself, or its .zip."
        )
    parameters = _parameters(inner, name)
    with_masks = takes_masks(parameters)
    if not with_masks and (unset := [one.name for one in parameters[1:] if one.default is None]):
        raise InputError(
            f"{name} has the optional argument {unset[0]}, and a module gets masks only as its second, positional "
            "argument. Wrap it in a module or a function that passes what it needs."
        )
    first, layer = inner, next(filter(_has_weights, inner.modules()), None)
    while type(first) is nn.Sequential and len(first):
        first = first[0]
    return Model(
        TensorCall(module, torch.bool if with_masks else None),
        input_size=first.in_features if type(first) is nn.Linear else None,
        first_layer=_inputs_of(layer),
        default_observation="moves" if with_masks and not isinstance(layer, nn.Embedding) else None,
        advice=_ADVICE,
    )


def _unwrapped(module: nn.Module) -> nn.Module:
    """The module inside torch's own wrappers, such as `torch.compile` and `DataParallel`, which pass all arguments."""
    while type(module).__module__.startswith("torch.") and len(children := list(module.children())) == 1:
        if [one.kind for one in parameters_of(module.forward)] != _ANY_ARGUMENTS:
            break
        module = children[0]
    return module


def _parameters(module: nn.Module, name: str) -> list[inspect.Parameter]:
    """Those of its `forward`, or of a `__call__` of its own."""
    if isinstance(module, torch.jit.ScriptModule):
        empty, arguments = inspect.Parameter.empty, module.forward.schema.arguments[1:]  # type: ignore[attr-defined]
        defaults = [one.default_value if one.has_default_value() else empty for one in arguments]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return [inspect.Parameter(one.name, kind, default=d) for one, d in zip(arguments, defaults, strict=True)]
    if getattr(module.forward, "__func__", None) is not nn.Module.forward:
        return parameters_of(module.forward)
    if type(module).__call__ is not nn.Module.__call__:
        return parameters_of(module.__call__)
    parts = ", ".join(f".{part}" for part, _ in module.named_children())
    raise InputError(f"{name} has no forward method. Pass the part of it that gives the logits: one of {parts}.")


def _has_weights(part: nn.Module) -> bool:
    return hasattr(part, "in_features") or isinstance(getattr(part, "weight", None), torch.Tensor)


def _inputs_of(layer: Any) -> int | None:
    """None for no layer, which is all that a frozen module shows, and for an embedding or a lazy layer."""
    if layer is None or isinstance(layer, nn.Embedding):
        return None
    if hasattr(layer, "in_features"):
        return layer.in_features or None
    return None if nn.parameter.is_lazy(layer.weight) or not layer.weight.ndim else layer.weight.shape[-1]


@dataclasses.dataclass(frozen=True)
class TensorCall:
    """Calls a module on NumPy arrays. They become tensors on its device, the observations of its type of float."""

    module: nn.Module
    mask_type: torch.dtype | None = None  # None if it takes no masks
    function: Callable[..., Any] | None = None  # of the module and its inputs, in place of `forward`

    def __call__(self, observations: np.ndarray, masks: np.ndarray) -> Any:
        tensors = itertools.chain(self.module.parameters(), self.module.buffers())
        like = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0, dtype=torch.float32))
        inputs = [torch.from_numpy(observations).to(like.device, like.dtype)]
        if self.mask_type is not None:
            inputs.append(torch.from_numpy(masks).to(like.device, self.mask_type))
        with evaluating(self.module):
            return self.function(self.module, *inputs) if self.function else self.module(*inputs)


@contextlib.contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Each part's mode is put back, since its owner may be training it."""
    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]  # a frozen one has none
    try:
        if any(training for _, training in modes):
            with contextlib.suppress(NotImplementedError):  # `torch.export` has fixed its mode
                module.eval()
        with torch.no_grad():
            yield
    finally:
        for part, training in modes:
            if part.training != training:
                part.train(training)  # this sets its own parts too, and they come later in the list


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
