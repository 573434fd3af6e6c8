"""The trained value networks that ship in the package.

Results against `champion` get cited, so its weights never change: stronger ones take a new name.
"""

from __future__ import annotations

import functools
from pathlib import Path

from ..common.checkpoint import load_checkpoint
from ..common.checks import InputError
from ..common.shipped import shipped_folder
from ..rules import Rules, stated_options
from .networks import Network, ValueNetwork

WEIGHTS = Path(__file__).parent / "weights"
_FILES = {
    Rules(players=2): "champion-v1-two",
    Rules(players=4): "champion-v1-four",
    Rules(players=6): "champion-v1-six",
    Rules(players=4, teams=2): "champion-v1-teams",
}
# The weights were not trained for these options, but have been measured under them. Any other must match.
_TOLERATED = ("star_exit", "center_exit", "shortcuts", "safe_stars", "unused_six_rolls_again")


def _file_for(rules: Rules) -> str | None:
    return _FILES.get(Rules(**{name: value for name, value in stated_options(rules).items() if name not in _TOLERATED}))


def has_champion(rules: Rules) -> bool:
    return _file_for(rules) is not None


@functools.cache
def _network(file: str) -> Network:
    return Network(load_checkpoint(shipped_folder(WEIGHTS) / f"{file}.safetensors").layers())


def make_champion(name: str, rules: Rules) -> ValueNetwork:
    file = _file_for(rules)
    if file is None:
        raise InputError(
            f"champion has no weights for {rules!r}. It plays with four marbles on the default board: 2, 4 "
            "or 6 players, or 4 in 2 teams. Use expert, or train one with `aggravation train champion-four` "
            "and --set rules.OPTION=VALUE."
        )
    return ValueNetwork(_network(file), rules, name=name)
