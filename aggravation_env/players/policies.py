"""Policies as players."""

from .networks import MoveScorer, PolicyPlayer

__all__ = ["MoveScorer", "PolicyPlayer"]
