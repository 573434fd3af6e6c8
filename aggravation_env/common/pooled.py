"""The weights of a pooled network for many rules. They come in parts, and those that apply to some rules are added."""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence

from ..rules import Rules, stated_options

SHARED = "all"
LEAK = 0.1  # the units' slope below zero. With none, many in the narrow layers die in training.
FEWEST_HIDDEN = 4  # the marble, player and summary layers, and one for the context
_SEATING = ("players", "arms", "teams")


def parts_for(rules: Rules) -> list[str]:
    """The names of the parts: one for all rules, one for the seating, and one for each other option that is set."""
    seating = ",".join(f"{option}={getattr(rules, option)}" for option in _SEATING)
    others = [f"{option}={value}" for option, value in stated_options(rules).items() if option not in _SEATING]
    return [SHARED, seating, *others]


def is_of_option(part: str) -> bool:
    """Whether a part belongs to one option, and not to all rules or to a seating."""
    return part != SHARED and part.partition("=")[0] not in _SEATING


def part_name(part: str, layer: int) -> str:
    """In a checkpoint. The tensor is a layer's weights, with its biases as a last column."""
    return f"parts.{part}.{layer}"


def count_layers(names: Container[str]) -> int:
    """Among the names of a checkpoint's tensors."""
    return next(layer for layer in itertools.count() if part_name(SHARED, layer) not in names)


def pooled_inputs(marble_row: int, player_row: int, hidden: Sequence[int]) -> list[int]:
    """How many inputs each layer has, the last included, given the `hidden` widths and the observation's."""
    return [marble_row, player_row + hidden[0], hidden[1], *(4 * width for width in hidden[2:-1]), hidden[-1]]
