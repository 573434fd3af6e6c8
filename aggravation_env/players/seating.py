"""Who sits in which seat."""

from __future__ import annotations

from typing import Any

from ..common.checks import InputError
from ..rules import Rules
from .base import LoadedPlayer
from .resolver import Resolver


def fill_seats(opponents: Any, rules: Rules, *, partner: Any = None) -> tuple[LoadedPlayer, ...]:
    """The players of the seats to someone's left, in turn order, as environments and matches seat them.

    Args:
        opponents: One player for all other seats, or a list with one for each. Each is anything that
            `load_player` takes, and one that is named twice is loaded once.
        rules: The rules.
        partner: Who takes the other seats of that someone's own team. With it, `opponents` fills the other
            teams, and may also be a list with one player for each. A list with one for each seat overrides it.

    Returns:
        `rules.players - 1` players.

    Raises:
        InputError: A player cannot be loaded, or the list has the wrong length.
    """
    resolver = Resolver(rules, load_once=True)
    by_side = partner is not None and rules.teams is not None
    if not isinstance(opponents, list | tuple):
        opponents = [opponents] * ((rules.sides if by_side else rules.players) - 1)
    if by_side and len(opponents) == rules.sides - 1:
        opponents = ([partner, *opponents] * (rules.players // rules.sides))[1:]
    if len(opponents) != rules.players - 1:
        teams = f", a list of {rules.sides - 1} (one for each other team)," if by_side else ""
        raise InputError(
            f"{len(opponents)} opponents do not fill the {rules.players - 1} other seats of {rules!r}. Give a single "
            f"player for all{teams} or a list with one for each seat."
        )
    return tuple(resolver.load(opponent) for opponent in opponents)
