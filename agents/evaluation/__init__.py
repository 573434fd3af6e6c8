"""Matches, their statistics, tournaments and the benchmark."""

# `aggravation_agents` offers these names of the game again, and can load lazily only from its own modules.
from aggravation_env import ExactResult, Solution, evaluate_exact, load_player, solve

__all__ = ["ExactResult", "Solution", "evaluate_exact", "load_player", "solve"]
