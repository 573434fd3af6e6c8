"""Seeds for each purpose. They lie so far apart that the games of one can take `seed`, `seed + 1`, and so on."""

from __future__ import annotations

import enum

import numpy as np

from aggravation_env.util.checks import whole_number


class Purpose(enum.IntEnum):
    EVALUATION = 0
    TRAINING = 1
    LEARNING = 2
    VALIDATION = 3
    PLAYOFF = 4
    REPORT = 5
    TOURNAMENT = 6
    NETWORK = 7
    RUNNING_RATE = 8


def derive_seed(seed: int, purpose: Purpose, *more: int) -> int:
    sequence = np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=(int(purpose), *more))
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1
