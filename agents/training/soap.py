"""The SOAP optimizer (Vyas and others, 2024, arXiv:2409.11321).

It is written here because each parameter must count its own steps, as the parts of a pooled network are not all used
in each, and because a run can save only a state that is a flat dict of tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_SIDES = "rows", "columns"
_MAX_SIDE = 1024  # a longer side is not rotated, since the work grows with its cube
_STEPS_PER_SAMPLE, _SAMPLE_SHARE = 4, 0.03  # how often, and how far, a gradient moves the covariances
_STEPS_PER_BASIS, _WARM_UP = 32, 50


class SOAP(torch.optim.Optimizer):
    """`make_soap` describes it, and gives it its defaults."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Move each parameter that has a gradient. Returns what `closure` does, which is called first if given."""
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        gradient = parameter.grad.reshape(len(parameter) if parameter.dim() > 1 else 1, -1)
                        change = _change(self.state[parameter], gradient, group["betas"], group["eps"])
                        parameter.add_(change.view_as(parameter), alpha=-group["lr"])
        return loss


def _change(state: dict[str, Tensor], gradient: Tensor, betas: tuple[float, float], eps: float) -> Tensor:
    mean_decay, square_decay = betas
    if not state:
        state.update(step=torch.tensor(0), mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
    step = int(state["step"].add_(1))
    for axis, side in enumerate(_SIDES):
        if gradient.shape[axis] <= _MAX_SIDE:
            _follow_basis(state, side, axis, gradient.T if axis else gradient, step)
    rotated = _rotated(state, gradient)  # the moments are kept in the eigenbasis
    state["mean"].lerp_(rotated, 1 - mean_decay)
    state["square"].lerp_(rotated.square_(), 1 - square_decay)
    spread = (state["square"] / (1 - square_decay**step)).sqrt_().add_(eps)
    change = _rotated(state, state["mean"] / spread, back=True)
    # The first gradient made the basis, and so says nothing of the spread within it.
    return change.mul_(min(1.0, (step - 1) / _WARM_UP) / (1 - mean_decay**step))


def _follow_basis(state: dict[str, Tensor], side: str, axis: int, gradient: Tensor, step: int) -> None:
    """Keep the covariance of the gradient's rows, and now and then turn the basis towards its eigenvectors."""
    if step == 1:
        state[f"{side}_covariance"] = gradient @ gradient.T
        # Matrices are factored on the CPU, since Apple's MPS has no float64 and lacks these routines.
        _, eigenvectors = torch.linalg.eigh(state[f"{side}_covariance"].nan_to_num().cpu().double())
        state[side] = eigenvectors.flip(1).to(gradient.dtype).to(gradient.device).contiguous()
    covariance, basis = state[f"{side}_covariance"], state[side]
    if step % _STEPS_PER_SAMPLE == 0:
        covariance.addmm_(gradient, gradient.T, beta=1 - _SAMPLE_SHARE, alpha=_SAMPLE_SHARE)
    if step % (_STEPS_PER_BASIS if step > 4 * _WARM_UP else 2 * _STEPS_PER_SAMPLE) == 0:
        # One round of power iteration. A little of the old basis keeps the directions that no gradient has had.
        turned = (covariance @ basis).add_(basis, alpha=1e-7 * float(covariance.trace()) + 1e-20)
        order = (basis * turned).sum(0).argsort(descending=True, stable=True)
        state[side] = torch.linalg.qr(turned[:, order].cpu())[0].to(basis.device).contiguous()
        turn = basis.T @ state[side]
        for moment, shares in ("mean", turn), ("square", turn.square()):
            state[moment] = state[moment] @ shares if axis else shares.T @ state[moment]


def _rotated(state: dict[str, Tensor], matrix: Tensor, back: bool = False) -> Tensor:
    """A new matrix, in the eigenbasis or `back` out of it."""
    rows, columns = (state.get(side) for side in _SIDES)
    matrix = matrix.clone() if rows is None else (rows if back else rows.T) @ matrix
    return matrix if columns is None else matrix @ (columns.T if back else columns)
