"""How the versions of the Gymnasium environments differ. A released version never changes."""

from __future__ import annotations

import dataclasses

import numpy as np

from ..rules import Rules, members


@dataclasses.dataclass(frozen=True)
class Version:
    numeric_info: bool = False  # no tuple and no array of objects
    always_results: bool = False  # "winners" and "is_success" at every step, as a wrapper may end an episode at any
    mask_at_end: bool = False  # the last mask is not empty, and truncation waits for the learner's decision

    def winners_by_side(self, rules: Rules) -> np.ndarray:
        """The entry "winners" for each winning side. The last one, at -1, is for a game that nobody has won."""
        if self.numeric_info:
            return np.arange(rules.players) % rules.sides == np.arange(rules.sides + 1)[:, None]
        return np.fromiter((members(rules, side) for side in (*range(rules.sides), -1)), object)


V0 = Version()
V1 = Version(numeric_info=True, always_results=True, mask_at_end=True)
