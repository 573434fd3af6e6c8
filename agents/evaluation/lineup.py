"""Who plays in a match."""

from __future__ import annotations

from typing import Any, NamedTuple

from aggravation_env import LoadedPlayer, Rules, fill_seats, load_player
from aggravation_env.common.checks import listed


class Lineup(NamedTuple):
    """Players in turn order. The first, with its side, is the one being judged."""

    rules: Rules
    players: tuple[LoadedPlayer, ...]
    rotations: int  # games on the same dice: the players move on by one seat from each to the next


def lineup_of(player: Any, opponents: Any, rules: Rules) -> Lineup:
    """With one opponent for all other sides, one for each other side, or one for each other seat."""
    judged, named = load_player(player, rules), listed(opponents)
    others = fill_seats(named[0] if len(named) == 1 else named, rules, partner=judged)
    return Lineup(rules, (judged, *others), rules.players if len(named) == len(others) else rules.sides)
