"""Optimizers for algorithms. The module imports without torch, as every public name must."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from aggravation_env.common.extras import require_extra

if TYPE_CHECKING:
    import torch


def make_soap(
    params: Iterable[Any], lr: float = 0.003, betas: tuple[float, float] = (0.9, 0.99), eps: float = 1e-9
) -> torch.optim.Optimizer:
    """The torch optimizer SOAP, which is Adam in the eigenbasis of each weight matrix's gradients.

    Our value networks learn from far fewer rolls with it. A parameter's rate rises from zero over its first 50 steps,
    and one without a gradient is left as it is. It needs the `[train]` extra.

    Args:
        params: The parameters, or groups of them, as for any torch optimizer.
        lr: The learning rate.
        betas: The decay of the gradients' mean and of their mean square, as in Adam.
        eps: Added to the divisor, as in Adam.
    """
    require_extra("train", "The optimizer SOAP", "torch")
    from .soap import SOAP

    return SOAP(params, {"lr": lr, "betas": betas, "eps": eps})
