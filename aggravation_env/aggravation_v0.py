"""The PettingZoo entry point."""

from __future__ import annotations

from typing import Any

from .envs.aec import AggravationAEC
from .envs.options import takes_options_of
from .envs.parallel import AggravationParallel

__all__ = ["env", "parallel_env", "raw_env"]


@takes_options_of(AggravationAEC)
def env(**options: Any) -> AggravationAEC:
    """The AEC environment, in which an illegal action forfeits the game. A bad option raises `InputError`.

    Args:
        **options
    """
    return AggravationAEC(**options)


@takes_options_of(AggravationAEC, illegal_action="raise")
def raw_env(**options: Any) -> AggravationAEC:
    """As `env`, but an illegal action raises `IllegalMoveError` and changes nothing.

    Args:
        **options
    """
    return AggravationAEC(**{"illegal_action": "raise", **options})


@takes_options_of(AggravationAEC)
def parallel_env(**options: Any) -> AggravationParallel:
    """The game of `env` under PettingZoo's parallel API. Only the mover's action counts.

    Args:
        **options
    """
    return AggravationParallel(**options)
