"""The PettingZoo entry point. Both functions take the options of `Rules` and of docs/environments.md."""

from __future__ import annotations

from typing import Any

from .envs.aec import AggravationAEC

__all__ = ["env", "raw_env"]


def env(**options: Any) -> AggravationAEC:
    """The AEC environment. An illegal action forfeits the game."""
    return AggravationAEC(**options)


def raw_env(**options: Any) -> AggravationAEC:
    """The AEC environment. An illegal action raises and changes nothing."""
    return AggravationAEC(**{"illegal_action": "raise", **options})
