"""Rules as files hold them: one set, and for a network of many rules the values that some options take instead."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Mapping
from typing import Any

from ..rules import RULE_OPTIONS as RULE_OPTIONS
from ..rules import Rules
from ..rules import stated_options as stated_options
from ..util.checks import InputError, known_keys, shown

# Files of format 1 list exactly these. Never add to them: a later option is stored only where it is set.
_ALWAYS_STORED = (
    "players",
    "arms",
    "marbles",
    "star_exit",
    "center_exit",
    "shortcuts",
    "safe_stars",
    "unused_six_rolls_again",
    "teams",
)


def stored_rules(rules: Rules) -> dict[str, Any]:
    """The options to write into a file or a file's name. `Rules(**options)` reads them back."""
    return {name: getattr(rules, name) for name in _ALWAYS_STORED} | stated_options(rules)


Varied = Mapping[str, Collection[Any]]


def rule_sets(rules: Rules, varied: Varied) -> list[Rules]:
    """Every combination of the values that makes a game. Five players on four arms, for one, do not."""
    found = []
    for values in itertools.product(*varied.values()):
        with contextlib.suppress(InputError):
            found.append(rules.replace(**dict(zip(varied, values, strict=True))))
    return found


def option_value(option: str, given: Any) -> Any:
    """One option's value, checked by `Rules`. Six players can have every number of teams, and four every board."""
    return getattr(Rules(**{"players": 6 if option == "teams" else 4, option: given}), option)


def checked_varied(rules: Rules, given: Any, section: str) -> dict[str, list[Any]]:
    """Refuse values that would never be played, and `rules` that are not among their own variations."""
    if not isinstance(given, Mapping) or any(
        isinstance(values, str) or not isinstance(values, Collection) for values in given.values()
    ):
        raise InputError(f'varied_rules() must return a dict of lists, as {{"players": [2, 3]}}, not {shown(given)}.')
    known_keys("option", given, RULE_OPTIONS)
    varied = {option: list(dict.fromkeys(option_value(option, one) for one in given[option])) for option in given}
    for option, values in varied.items():
        if getattr(rules, option) not in values:
            raise InputError(
                f"The run is evaluated under {rules!r}, but [{section}] trains only for {option} in {values}. Set "
                f"rules.{option} to one of those."
            )
    played = {item for one in rule_sets(rules, varied) for item in vars(one).items()}
    for option, values in varied.items():
        if unplayed := [value for value in values if (option, value) not in played]:
            raise InputError(
                f"[{section}] varies {varied} from {rules!r}, and {option} = {unplayed[0]} makes no game with the "
                "rest. Leave that value out, or add those that it needs."
            )
    return varied


def misfits(wanted: Rules, rules: Rules, varied: Varied) -> list[str]:
    """The options in which `wanted` differs from all of `rule_sets(rules, varied)`. Empty if it is one of them."""
    if unknown := [option for option in varied if getattr(wanted, option) not in varied[option]]:
        return unknown
    # Changing the players can change the board too, so the other options are compared after the change.
    nearest = next(iter(rule_sets(rules, {option: [getattr(wanted, option)] for option in varied})), rules)
    others = [option for option in RULE_OPTIONS if option not in varied]
    return [option for option in others if getattr(wanted, option) != getattr(nearest, option)]
