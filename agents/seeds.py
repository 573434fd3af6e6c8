"""Seeds for each purpose. They lie so far apart that the games of one can take `seed`, `seed + 1`, and so on."""

from __future__ import annotations

import enum

import numpy as np

from aggravation_env.util.checks import whole_number


class Purpose(enum.IntEnum):
    """What a seed is for. Seeded results rest on these numbers."""

    EVALUATION = 0
    TRAINING = 1
    LEARNING = 2
    VALIDATION = 3
    PLAYOFF = 4
    REPORT = 5
    TOURNAMENT = 6
    NETWORK = 7
    RUNNING_RATE = 8
    GRADED_POSITIONS = 9
    GRADED_CHOICES = 10
    POSITIONS_TO_TRAIN_ON = 11
    DATASET = 12


def derive_seed(seed: int, purpose: Purpose, *more: int) -> int:
    """A seed of 63 bits for one purpose. `more` tells apart several uses, such as the matches of a tournament."""
    sequence = np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=(int(purpose), *more))
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1
