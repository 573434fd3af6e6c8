"""What learns and what judges: training, evaluation, and adapters for RL libraries.

It is built on the public names of `aggravation_env` alone, a few of which it offers again.

The names in `__all__` are public. They are imported on first use, so that the command starts quickly.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aggravation_env import ExactResult, Solution, evaluate_exact, load_player, solve

    from .adapters import (
        configure_rllib,
        local_ray,
        make_sb3_env,
        make_tianshou_env,
        make_torchrl_env,
        register_openspiel,
        split_tianshou_seats,
    )
    from .evaluation.benchmark import BenchmarkResult, benchmark
    from .evaluation.comparison import Comparison, compare
    from .evaluation.matches import evaluate, evaluate_many
    from .evaluation.results import MatchResult
    from .evaluation.tournament import TournamentResult, tournament
    from .exporting import export
    from .training.algorithm import Algorithm, AlgorithmSettings, PolicySettings, Update, make_soap
    from .training.results import Progress, Run
    from .training.run import train

_MODULES = {
    ".evaluation.benchmark": ("BenchmarkResult", "benchmark"),
    ".evaluation.comparison": ("Comparison", "compare"),
    ".evaluation.matches": ("evaluate", "evaluate_many"),
    ".evaluation.results": ("MatchResult",),
    ".evaluation.tournament": ("TournamentResult", "tournament"),
    ".exporting": ("export",),
    ".training.algorithm": ("Algorithm", "AlgorithmSettings", "PolicySettings", "Update", "make_soap"),
    ".training.results": ("Progress", "Run"),
    ".training.run": ("train",),
    ".adapters": (
        "configure_rllib",
        "local_ray",
        "make_sb3_env",
        "make_tianshou_env",
        "make_torchrl_env",
        "register_openspiel",
        "split_tianshou_seats",
    ),
    "aggravation_env": ("ExactResult", "Solution", "evaluate_exact", "load_player", "solve"),
}

__all__ = [
    "Algorithm",
    "AlgorithmSettings",
    "BenchmarkResult",
    "Comparison",
    "ExactResult",
    "MatchResult",
    "PolicySettings",
    "Progress",
    "Run",
    "Solution",
    "TournamentResult",
    "Update",
    "benchmark",
    "compare",
    "configure_rllib",
    "evaluate",
    "evaluate_exact",
    "evaluate_many",
    "export",
    "load_player",
    "local_ray",
    "make_sb3_env",
    "make_soap",
    "make_tianshou_env",
    "make_torchrl_env",
    "register_openspiel",
    "solve",
    "split_tianshou_seats",
    "tournament",
    "train",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
