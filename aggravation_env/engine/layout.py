"""The two records that kernels work on: GAME is one game, and TABLES the lookup tables of one set of rules.

A record is passed as one pointer, so calls are cheap. Fields that serve as indices are unsigned, which spares every
lookup a test for a negative index.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

MAX_PLAYERS = 6
MAX_MARBLES = 4
MAX_HOLES = 89
MAX_ARMS = 6
MAX_ROUTES = MAX_ARMS + 1
MAX_MARBLE_SETS = math.comb(MAX_HOLES + MAX_MARBLES - 1, MAX_MARBLES)
# This mask changes no count of players or marbles, but shows the compiler that a loop is too short to vectorize.
SHORT_LOOP = (1 << max(MAX_PLAYERS, MAX_MARBLES).bit_length()) - 1
# The stretches of time over which two marbles' encounters are summed. The last three discount later turns.
HORIZONS = ("here", "turn_1", "turn_2", "turns_3_4", "later", "if_slow", "if_waiting", "if_rival_slow")
ENCOUNTERS = MAX_ARMS, 2, MAX_HOLES, MAX_HOLES, len(HORIZONS)  # [seat gap, rival rolls first, hole, its hole, horizon]
NOBODY = -1
PASS = -1
UNDECIDED = -1  # in `chosen`. It may equal PASS: a roll with no move is passed either way

GAME = np.dtype(
    [
        ("key", "u8"),  # fixes who begins and every seat's dice
        ("choices", "u8"),  # the stream for players' randomness, apart from the dice
        ("rolled", "i4", MAX_PLAYERS),  # how many dice each player has used
        ("turns", "i4"),
        ("legal", "i4"),  # one bit for each legal action
        ("potential", "f4"),  # the learner's shaping potential at its last step
        ("marbles", "u1", (MAX_PLAYERS, MAX_MARBLES)),  # sorted; unused slots stay 0
        ("player", "u1"),
        ("owner", "u1"),  # whose marbles the player moves
        ("roll", "u1"),
        ("winner", "i1"),  # a side, or NOBODY
        ("decided", "i1"),  # one bit for each player that has been asked for a move
        ("chosen", "i1"),  # the action handed in for the player to move, or UNDECIDED
        ("seat", "i1"),  # the learner's player number
        ("phase", "i1"),  # where a learner's episode stands
        ("chooser", "i1", MAX_PLAYERS),  # who chooses for each player: see loop.py
        ("steps", "i4"),  # the learner's, in this episode
    ],
    align=True,
)

TABLES = np.dtype(
    [
        ("players", "i8"),
        ("sides", "i8"),
        ("marbles", "i8"),
        ("routes", "i8"),
        ("home", "i8"),
        ("center", "i8"),
        ("seat_spacings", "i8"),  # seats that differ in the gaps to the other players
        ("safe_stars", "?"),
        ("unused_six_rolls_again", "?"),
        ("side", "u1", MAX_PLAYERS),
        ("seat_gap", "u1", (MAX_PLAYERS, MAX_PLAYERS)),  # [player, other]: how many arms further on the other sits
        ("marble_of", "u1", MAX_MARBLES * MAX_ROUTES),  # [action]
        ("route_of", "u1", MAX_MARBLES * MAX_ROUTES),  # [action]
        ("is_star", "i1", MAX_HOLES),
        ("is_home", "i1", MAX_HOLES),
        ("open_routes", "i8", (MAX_HOLES, MAX_HOLES)),  # [hole, own marble]: a byte for each roll, a bit for each route
        ("target", "u1", (7, MAX_HOLES, MAX_ROUTES)),  # [roll, hole, route]
        ("seen_by", "i1", (MAX_PLAYERS, MAX_HOLES, MAX_PLAYERS)),  # [player, hole, other]: other's number, or -1
        # The same for rivals only, with Base in place of -1. Nobody lands there, so it adds no danger without a branch.
        ("seen_by_rival", "u1", (MAX_PLAYERS, MAX_HOLES, MAX_PLAYERS)),
        ("rolls_left", "f4", MAX_HOLES),  # for a lone marble, with best play
        ("stake", "f4", MAX_HOLES),  # how many more a marble needs once it is sent to Base
        ("reach", "u2", (MAX_HOLES, MAX_HOLES)),  # [target, hole]: 6 bits of rolls, 6 of rolls after a six
        ("hit_chance", "f4", 1 << 12),  # [reach]
        ("lone_hit_chance", "f4", (MAX_HOLES, MAX_HOLES)),  # [hole, target]: the hit chance of one marble
        ("order", "u1", MAX_HOLES),  # holes ranked so that good moves go up
        ("rank_term", "i4", (MAX_MARBLES, MAX_HOLES)),  # [sorted slot, order]: a marble set's index is their sum
        # The next three take no memory until they are filled.
        ("solitaire", "f4", MAX_MARBLE_SETS),  # [marble set]: its expected rolls alone on the board
        ("has_encounters", "?"),
        ("encounters", "f4", ENCOUNTERS),
    ],
    align=True,
)

# One element of a GAME or TABLES array, as compiled code sees it.
GameRecord: TypeAlias = Any
Tables: TypeAlias = Any


def field_offset(name: str) -> int:
    assert GAME.fields is not None
    return int(GAME.fields[name][1])


def copy_of(games: np.ndarray) -> np.ndarray:
    """A copy of GAME records as bytes. `games.copy()` goes field by field, and takes ten times as long."""
    return games.view(np.uint8).copy().view(GAME)


def concatenated(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([games.view(np.uint8) for games in parts]).view(GAME)
