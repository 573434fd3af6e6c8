"""Which seed each of many games takes."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .checks import InputError, whole_number

Seeds: TypeAlias = int | Sequence[int | None] | np.ndarray | None

_WORD = 1 << 64
_SPREAD = 0x64696365  # sets the games' seeds apart from whatever else NumPy derives from the same number


def is_seed_list(seed: Any) -> bool:
    return isinstance(seed, list | tuple | range) or (isinstance(seed, np.ndarray) and seed.ndim > 0)


def one_seed(seed: Any) -> int:
    """A seed of 64 bits that gives the same dice as `seed`. For None, an unpredictable one."""
    whole = secrets.randbits(63) if seed is None else whole_number("seed", seed, 0)
    return whole if whole < _WORD else int.from_bytes(hashlib.blake2b(hex(whole).encode(), digest_size=8).digest())


def game_seeds(seed: Any, count: int, first: int = 0, each: str = "game") -> np.ndarray:
    """uint64 [count]: the entries of a list, or what one seed gives to the games from number `first` on.

    Game 0 takes the seed itself, as a single game does. The others take draws from it, so that no two seeds share a
    game. Those have 63 bits, which keeps them below the seeds of the benchmark's scoring.
    """
    if is_seed_list(seed):
        if len(seed) != count:
            raise InputError(f"A list of seeds needs {count:,}, one for each {each}, not {len(seed):,}.")
        return np.fromiter(map(one_seed, seed), np.uint64, count)
    own = one_seed(seed)
    draws = np.random.PCG64(np.random.SeedSequence(own, spawn_key=(_SPREAD,))).advance(first)
    seeds = draws.random_raw(count) >> np.uint64(1)
    if first == 0:
        seeds[0] = own
    return seeds
