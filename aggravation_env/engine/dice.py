"""Dice and other chance, all from SplitMix64's mixing function.

A die is a pure function of the game's key, the player and how many dice that player has used. So a
player's dice do not depend on what anyone does with theirs.
"""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from ..util.seeds import one_seed
from .jit import helper
from .layout import GameRecord, copy_of

_STEP = np.uint64(0x9E3779B97F4A7C15)

# A game's key gives several streams of random numbers. Those below 6 are the players' dice.
FIRST_PLAYER, CHOICE_SEED, NEXT_GAME, SEATING, CHILDREN = 6, 7, 8, 9, 10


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
    """Turn 64 random bits into a whole number below `count`."""
    return np.int64(((bits >> np.uint64(16)) * np.uint64(count)) >> np.uint64(48))


@helper
def cast_die(game: GameRecord) -> int:
    player = np.int64(game.player)
    index = np.int64(game.rolled[player])
    game.rolled[player] = index + 1
    return 1 + below(draw(game.key, player, index), 6)  # type: ignore[arg-type]


@helper
def choice_bits(game: GameRecord) -> Any:
    """The next 64 bits of the stream for the players' random choices."""
    game.choices += _STEP
    return mix(game.choices)


@helper
def forget_dice(game: GameRecord) -> None:
    game.key = game.choices = 0


def keys_of(seeds: np.ndarray) -> np.ndarray:
    """The key of each game that has one of these uint64 `seeds`."""
    return mix(seeds * _STEP + _STEP)


def keys_for(seed: Any) -> np.ndarray:
    """One game's key, in an array. Without a seed it is unpredictable."""
    return keys_of(np.array([one_seed(seed)], np.uint64))


def with_other_dice(game: np.ndarray, number: int) -> np.ndarray:
    """A copy of an array of one game, with new dice that the game's seed and `number` fix.

    They come from a real hash, since `mix` can be undone: nothing in the copy leads back to the game's dice.
    """
    copy, known = copy_of(game), game["key"].tobytes() + game["rolled"].tobytes() + number.to_bytes(8)
    copy["key"], copy["choices"] = np.frombuffer(hashlib.blake2b(known, digest_size=16).digest(), "<u8")
    return copy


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
    """Copies of `games` to show to a player, with keys from that player's own `stream`, which is moved on."""
    copies, draws = copy_of(games), stream + _STEP * np.arange(len(games) + 1, dtype=np.uint64)
    stream[:] = draws[-1]
    _draw_keys(copies, draws[1:])
    return copies


def _draw_keys(games: np.ndarray, draws: np.ndarray) -> None:
    games["key"] = keys = mix(draws)
    games["choices"] = mix(keys)


def uniform_numbers(games: np.ndarray) -> np.ndarray:
    """A random number from 0 up to 1 for each game, from the key of the copy that a player is shown."""
    return (games["key"] >> np.uint64(12)) / 2.0**52
