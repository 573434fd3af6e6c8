"""Aggravation, the marble race game, as a reinforcement-learning environment.

The names in `__all__` are public. Every other module is the inside, and may change.
"""

import gymnasium
import pettingzoo

from . import aggravation_v0
from .batch import GameBatch
from .checks import IllegalMoveError
from .envs.opponents import OpponentPool
from .game import Game, Move, observe
from .players.base import Player, PlayerError
from .players.named import make_player
from .record import Record, Turn, read_record
from .rules import Rules

__all__ = [
    "Game",
    "GameBatch",
    "IllegalMoveError",
    "Move",
    "OpponentPool",
    "Player",
    "PlayerError",
    "Record",
    "Rules",
    "Turn",
    "aggravation_v0",
    "make_player",
    "observe",
    "read_record",
]

gymnasium.register(
    "Aggravation-v0",
    entry_point="aggravation_env.envs.single:AggravationEnv",
    vector_entry_point="aggravation_env.envs.vector:AggravationVectorEnv",
)
pettingzoo.register("aec", "aggravation-v0", entry_point="aggravation_env.aggravation_v0:env")
