"""The weights of a pooled network for many rules. They come in parts, and those that apply to some rules are added."""

from __future__ import annotations

from collections.abc import Sequence

from ..rules import Rules, stated_options

SHARED = "all"
_SEATING = ("players", "arms", "teams")


def parts_for(rules: Rules) -> list[str]:
    """The names of the parts: one for all rules, one for the seating, and one for each other option that is set."""
    seating = ",".join(f"{option}={getattr(rules, option)}" for option in _SEATING)
    others = [f"{option}={value}" for option, value in stated_options(rules).items() if option not in _SEATING]
    return [SHARED, seating, *others]


def pooled_inputs(marble_row: int, player_row: int, hidden: Sequence[int]) -> list[int]:
    """How many inputs each layer has, the last included, given the `hidden` widths and the observation's."""
    return [marble_row, player_row + hidden[0], hidden[1], *(4 * width for width in hidden[2:-1]), hidden[-1]]
