"""What learns and what judges: training, evaluation, and exact play for small games.

The names in `__all__` are public. They are imported on first use, so that the command starts quickly.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .adapters import (
        configure_rllib,
        local_ray,
        make_sb3_env,
        make_tianshou_env,
        make_torchrl_env,
        split_tianshou_seats,
    )
    from .evaluation.comparison import Comparison, compare
    from .evaluation.matches import evaluate, evaluate_many
    from .evaluation.results import MatchResult
    from .evaluation.tournament import TournamentResult, tournament
    from .players.loading import load_player
    from .solver.grading import ExactResult, evaluate_exact
    from .solver.solution import Solution, solve

_MODULES = {
    ".evaluation.comparison": ("Comparison", "compare"),
    ".evaluation.matches": ("evaluate", "evaluate_many"),
    ".evaluation.results": ("MatchResult",),
    ".evaluation.tournament": ("TournamentResult", "tournament"),
    ".adapters": (
        "configure_rllib",
        "local_ray",
        "make_sb3_env",
        "make_tianshou_env",
        "make_torchrl_env",
        "split_tianshou_seats",
    ),
    ".players.loading": ("load_player",),
    ".solver.grading": ("ExactResult", "evaluate_exact"),
    ".solver.solution": ("Solution", "solve"),
}

__all__ = [
    "Comparison",
    "ExactResult",
    "MatchResult",
    "Solution",
    "TournamentResult",
    "compare",
    "configure_rllib",
    "evaluate",
    "evaluate_exact",
    "evaluate_many",
    "load_player",
    "local_ray",
    "make_sb3_env",
    "make_tianshou_env",
    "make_torchrl_env",
    "solve",
    "split_tianshou_seats",
    "tournament",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
