"""Aggravation, the marble race game, as a reinforcement-learning environment.

Begin with `Game` for one game, `States` for search and learning on arrays of positions, `GameBatch` for
self-play, `EnvOptions` for what the environments take, `load_player` for what a player is, and `text` for
language models. The names in `__all__` are public, and so are those of `aggravation_env.jax`, which is imported at
its first use. Every other module is the inside, and may change.

Attributes:
    PASS: The action, -1, for a roll that cannot be used. It is in no mask, and environments play it for you.
    OBSERVATION_NAMES: The names of the observations.
    SCRIPTED_PLAYERS: The names of the scripted players, from "random" to "expert".
    TASK_IDS: The Gymnasium ids of the benchmark's five tasks. `get_task` describes each.
"""

from typing import TYPE_CHECKING

import gymnasium
import lazy_loader
import pettingzoo

from . import aggravation_v0, text
from .batch import BatchStep, GameBatch
from .board import Board, translate_holes
from .engine.layout import PASS
from .envs.aec import AggravationAEC
from .envs.options import EnvOptions
from .envs.parallel import AggravationParallel
from .envs.single import AggravationEnv
from .envs.text_env import AggravationTextEnv
from .envs.vector import AggravationVectorEnv, VectorStep
from .game import Game, Move
from .matches import PlayedGames, Rolls, play_games
from .observations import OBSERVATION_NAMES, Observation, ObservationPart, observation_layout, observation_size
from .players.base import LoadedPlayer, Player, PlayerError
from .players.built_in import SCRIPTED_PLAYERS, player_names
from .players.coalition import Coalition
from .players.loading import fill_seats, load_player, load_players, make_player, rules_for
from .players.networks import MoveScorer, Network, PolicyPlayer, PooledNetwork, ValueNetwork
from .players.pools import OpponentPool
from .players.values import SuccessorValues, ValuePlayer
from .record import Record, Turn, read_record
from .render import board_drawing, draw_image, draw_svg, draw_text
from .rules import Rules
from .seating import Seating
from .solver import ExactResult, Solution, evaluate_exact, exact_win_rate, solve
from .states import Moves, States, observe
from .stepping import StepOptions
from .tasks import TASK_IDS, Task, get_task
from .util.checks import IllegalMoveError, InputError

__all__ = [
    "OBSERVATION_NAMES",
    "PASS",
    "SCRIPTED_PLAYERS",
    "TASK_IDS",
    "AggravationAEC",
    "AggravationEnv",
    "AggravationParallel",
    "AggravationTextEnv",
    "AggravationVectorEnv",
    "BatchStep",
    "Board",
    "Coalition",
    "EnvOptions",
    "ExactResult",
    "Game",
    "GameBatch",
    "IllegalMoveError",
    "InputError",
    "LoadedPlayer",
    "Move",
    "MoveScorer",
    "Moves",
    "Network",
    "Observation",
    "ObservationPart",
    "OpponentPool",
    "PlayedGames",
    "Player",
    "PlayerError",
    "PolicyPlayer",
    "PooledNetwork",
    "Record",
    "Rolls",
    "Rules",
    "Seating",
    "Solution",
    "States",
    "StepOptions",
    "SuccessorValues",
    "Task",
    "Turn",
    "ValueNetwork",
    "ValuePlayer",
    "VectorStep",
    "aggravation_v0",
    "board_drawing",
    "draw_image",
    "draw_svg",
    "draw_text",
    "evaluate_exact",
    "exact_win_rate",
    "fill_seats",
    "get_task",
    "load_player",
    "load_players",
    "make_player",
    "observation_layout",
    "observation_size",
    "observe",
    "play_games",
    "player_names",
    "read_record",
    "rules_for",
    "solve",
    "text",
    "translate_holes",
]

if not TYPE_CHECKING:  # to a type checker, it would make every misspelt name exist
    __getattr__ = lazy_loader.attach(__name__, ["jax"])[0]

gymnasium.register(
    "Aggravation-v1",
    entry_point="aggravation_env:AggravationEnv",
    vector_entry_point="aggravation_env:AggravationVectorEnv",
)
gymnasium.register("AggravationText-v1", entry_point="aggravation_env:AggravationTextEnv")
for _task_id in TASK_IDS:
    gymnasium.register(
        _task_id,
        entry_point="aggravation_env.envs.task_envs:TaskEnv",
        vector_entry_point="aggravation_env.envs.task_envs:TaskVectorEnv",
        kwargs={"task": _task_id, **get_task(_task_id).options},
    )
if hasattr(pettingzoo, "register"):  # older releases have no registry
    pettingzoo.register("aec", "aggravation-v0", entry_point="aggravation_env.aggravation_v0:env")
    pettingzoo.register("parallel", "aggravation-v0", entry_point="aggravation_env.aggravation_v0:parallel_env")
