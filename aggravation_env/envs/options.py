"""The options that all environments share, and the spaces and rewards that follow from them."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from gymnasium import spaces

from ..board import Board
from ..checks import finite_number, flag, known_keys, one_of, whole_number
from ..engine.moves import NO_LIMIT
from ..engine.observations import BOARD, DEFAULT_OBSERVATION, HOLES, observation_code, observation_size
from ..rules import RULE_OPTIONS, Rules, require_rules, with_options

ILLEGAL_ACTIONS = ("forfeit", "raise", "random")
FORFEIT, RAISE, REPLACE = range(3)
RENDER_MODES = ["ansi", "rgb_array", "human"]
RENDER_FPS = 4

_DEFAULTS: dict[str, Any] = {
    "rules": None,
    "observation": DEFAULT_OBSERVATION,
    "skip_forced": False,
    "shaping": 0.0,
    "max_cycles": None,
    "illegal_action": "forfeit",
    "render_mode": None,
}


@dataclasses.dataclass(frozen=True)
class EnvOptions:
    rules: Rules
    kind: int
    skip_forced: bool
    shaping: float
    max_turns: int
    on_illegal: int
    render_mode: str | None

    @classmethod
    def parse(cls, given: dict[str, Any], *also_known: str) -> EnvOptions:
        known_keys("option", given, [*RULE_OPTIONS, *_DEFAULTS, *also_known])
        options = {**_DEFAULTS, **given}
        rules = Rules() if options["rules"] is None else require_rules(options["rules"])
        rules = with_options(rules, {name: given[name] for name in RULE_OPTIONS if name in given})
        cycles, mode = options["max_cycles"], options["render_mode"]
        return cls(
            rules=rules,
            kind=observation_code(options["observation"]),
            skip_forced=flag("skip_forced", options["skip_forced"]),
            shaping=finite_number("shaping", options["shaping"]),
            max_turns=NO_LIMIT if cycles is None else rules.players * whole_number("max_cycles", cycles, 1, 10**12),
            on_illegal=ILLEGAL_ACTIONS.index(one_of("illegal_action", options["illegal_action"], ILLEGAL_ACTIONS)),
            render_mode=None if mode is None else one_of("render_mode", mode, RENDER_MODES),
        )

    @property
    def loss(self) -> float:
        """Each loser's reward. Its negative is what each of the rest gets from a forfeit."""
        return -1 / (self.rules.sides - 1)


def observation_space(rules: Rules, kind: int) -> spaces.Box:
    size = observation_size(rules, kind)
    low, high = np.zeros(size, np.float32), np.ones(size, np.float32)
    if kind == HOLES:
        high[:-3], high[-3:] = Board(rules).center, (6, rules.players - 1, rules.players - 1)
    else:
        low[observation_size(rules, BOARD) :] = -1
    return spaces.Box(low, high, dtype=np.float32)
