"""Disjoint seeds for each use. Game `i` takes `seed + i`, so neighbouring seeds would share games."""

from __future__ import annotations

import enum

import numpy as np

from aggravation_env.checks import whole_number


class Use(enum.IntEnum):
    EVALUATION = 0
    TRAINING = 1
    LEARNING = 2
    VALIDATION = 3
    PLAYOFF = 4
    REPORT = 5
    TOURNAMENT = 6


def derive_seed(seed: int, use: Use, *more: int) -> int:
    sequence = np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=(int(use), *more))
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1
