"""Rules as files hold them, so that a new option changes no file of a game that does not use it."""

from __future__ import annotations

from typing import Any

from ..rules import Rules, stated_options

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
