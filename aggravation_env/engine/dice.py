"""Dice and other chance, all from SplitMix64's mixing function.

A die is a pure function of the game's key, the player and how many dice that player has used. So a
player's dice do not depend on what anyone does with theirs.
"""

from __future__ import annotations

import hashlib
import secrets
from typing import Any

import numpy as np

from ..common.checks import whole_number
from .jit import helper
from .layout import GameRecord, copy_of

_STEP = np.uint64(0x9E3779B97F4A7C15)
_WORD = 1 << 64

# Streams of a game. Those below 6 are the players' dice.
FIRST_PLAYER, CHOICES, NEXT_GAME, SEATING, CHILDREN = 6, 7, 8, 9, 10


@helper
def mix(bits: Any) -> Any:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@helper
def draw(key: Any, stream: int, index: int) -> Any:
    """64 random bits: the number `index` of one of a game's streams."""
    return mix(key + np.uint64((stream << 40) + index + 1) * _STEP)


@helper
def below(bits: Any, count: int) -> Any:
    return np.int64(((bits >> np.uint64(16)) * np.uint64(count)) >> np.uint64(48))


@helper
def cast_die(game: GameRecord) -> int:
    player = np.int64(game.player)
    index = np.int64(game.rolled[player])
    game.rolled[player] = index + 1
    return 1 + below(draw(game.key, player, index), 6)  # type: ignore[arg-type]


@helper
def choice_bits(game: GameRecord) -> Any:
    game.choices += _STEP
    return mix(game.choices)


def keys_for(seed: Any, size: int = 1) -> np.ndarray:
    """The keys of the games `seed`, `seed + 1`, ... Without a seed they are unpredictable."""
    first = secrets.randbits(63) if seed is None else whole_number("seed", seed, 0)
    if first + size < _WORD:
        seeds = np.arange(size, dtype=np.uint64) + np.uint64(first)
    else:
        seeds = np.array([_fold(first + index) for index in range(size)], np.uint64)
    return mix(seeds * _STEP + _STEP)


def _fold(seed: int) -> int:
    if seed < _WORD:
        return seed
    return int.from_bytes(hashlib.blake2b(hex(seed).encode(), digest_size=8).digest())


def without_dice(games: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Copies of `games[rows]` to show to a player, with dice unrelated to the real ones.

    Each copy's `key` is a fresh draw from its game's stream of choices, so a player that wants
    randomness takes it from there and plays the same however games are batched.
    """
    games["choices"][rows] += _STEP
    copies = games.take(rows)
    _draw_keys(copies, copies["choices"])
    return copies


def with_keys_from(stream: np.ndarray, games: np.ndarray) -> np.ndarray:
    """As `without_dice`, but the keys come from a player's own `stream`, which is moved on."""
    copies, draws = copy_of(games), stream + _STEP * np.arange(len(games) + 1, dtype=np.uint64)
    stream[:] = draws[-1]
    _draw_keys(copies, draws[1:])
    return copies


def _draw_keys(games: np.ndarray, draws: np.ndarray) -> None:
    games["key"] = keys = mix(draws)
    games["choices"] = mix(keys)


def uniform_numbers(games: np.ndarray) -> np.ndarray:
    """A number from 0 up to 1 for each of the copies that a player is shown."""
    return (games["key"] >> np.uint64(12)) / 2.0**52


@helper
def forget_dice(game: GameRecord) -> None:
    game.key = game.choices = 0
