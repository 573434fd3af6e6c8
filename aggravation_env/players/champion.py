"""The trained value networks that ship in the package.

Results against `champion` get cited, so its weights never change: stronger ones take a new name.
"""

from __future__ import annotations

import functools
from pathlib import Path

from ..lookahead import ValuePlayer
from ..networks.checkpoint import load_checkpoint
from ..networks.values import ValueNetwork
from ..rules import Rules

WEIGHTS = Path(__file__).parent.parent / "networks"
_FILES = {
    Rules(players=2): "champion-v1-two",
    Rules(players=4): "champion-v1-four",
    Rules(players=6): "champion-v1-six",
    Rules(players=4, teams=2): "champion-v1-teams",
}


def _nearest(rules: Rules) -> Rules:
    """The same table and board, with the usual ways of moving."""
    return Rules(rules.players, rules.arms, rules.marbles, teams=rules.teams)


def has_champion(rules: Rules) -> bool:
    return _nearest(rules) in _FILES


@functools.lru_cache(maxsize=16)
def champion_values(rules: Rules) -> ValueNetwork:
    if not has_champion(rules):
        raise ValueError(
            f"champion has no weights for {rules!r}. It plays with four marbles on the default board: 2, 4 "
            "or 6 players, or 4 in 2 teams. Use expert, or train one with `aggravation train champion-four` "
            "and --set rules.OPTION=VALUE."
        )
    checkpoint = load_checkpoint(WEIGHTS / f"{_FILES[_nearest(rules)]}.safetensors")
    return ValueNetwork("champion", rules, checkpoint.network())


def make_champion(name: str, rules: Rules, depth: int) -> ValuePlayer:
    return ValuePlayer(f"{name}@{depth}" if depth else name, champion_values(rules), depth)
