"""Many sets of rules at once: one set, and the values that some of its options may take instead."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Mapping
from typing import Any

from ..rules import RULE_OPTIONS, Rules
from .checks import InputError, known_keys

Varied = Mapping[str, Collection[Any]]


def rule_sets(rules: Rules, varied: Varied) -> list[Rules]:
    """Every combination of the values that makes a game. Five players on four arms, for one, do not."""
    found = []
    for values in itertools.product(*varied.values()):
        with contextlib.suppress(InputError):
            found.append(rules.replace(**dict(zip(varied, values, strict=True))))
    return found


def require_playable(rules: Rules, varied: Varied) -> None:
    """Refuse values that would never be played, and `rules` that are not among their own variations."""
    known_keys("option", varied, RULE_OPTIONS)
    for option, values in varied.items():
        if getattr(rules, option) not in values:
            raise InputError(
                f"The run is evaluated under {rules!r}, but trains only for {option} in {list(values)}. Set "
                f"rules.{option} to one of those."
            )
    played = {item for one in rule_sets(rules, varied) for item in vars(one).items()}
    for option, values in varied.items():
        if unplayed := [value for value in values if (option, value) not in played]:
            raise InputError(
                f"{option} = {unplayed[0]} makes no game with the run's other rules. Leave it out, or vary those too."
            )


def is_among(wanted: Rules, rules: Rules, varied: Varied) -> bool:
    """Whether `wanted` is one of the `rule_sets`, without making them all."""
    own = {option: [getattr(wanted, option)] for option in varied}
    return all(own[option][0] in varied[option] for option in varied) and wanted in rule_sets(rules, own)
