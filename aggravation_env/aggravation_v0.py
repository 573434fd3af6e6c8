"""The PettingZoo entry point."""

from __future__ import annotations

from typing import Any

from .envs.aec import AggravationAEC
from .envs.parallel import AggravationParallel

__all__ = ["env", "parallel_env", "raw_env"]


def env(**options: Any) -> AggravationAEC:
    """The AEC environment, in which an illegal action forfeits the game.

    `options` are `mask_in_info`, as in `AggravationAEC`, and the `EnvOptions`. A bad one raises `InputError`.
    """
    return AggravationAEC(**options)


def raw_env(*, illegal_action: str = "raise", **options: Any) -> AggravationAEC:
    """As `env`, with the same `EnvOptions`, but by default an `illegal_action` raises and changes nothing."""
    return AggravationAEC(illegal_action=illegal_action, **options)


def parallel_env(**options: Any) -> AggravationParallel:
    """As `env`, with the same `EnvOptions`, under PettingZoo's parallel API. Only the mover's action counts."""
    return AggravationParallel(**options)
