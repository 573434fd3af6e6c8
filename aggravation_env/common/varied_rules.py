"""Many sets of rules at once: one set, and the values that some of its options may take instead."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Mapping
from typing import Any

from ..rules import Rules
from .checks import InputError

Varied = Mapping[str, Collection[Any]]


def rule_sets(rules: Rules, varied: Varied) -> list[Rules]:
    """Every combination of the values that makes a game. Five players on four arms, for one, do not."""
    found = []
    for values in itertools.product(*varied.values()):
        with contextlib.suppress(InputError):
            found.append(rules.replace(**dict(zip(varied, values, strict=True))))
    return found


def is_among(wanted: Rules, rules: Rules, varied: Varied) -> bool:
    """Whether `wanted` is one of the `rule_sets`, without making them all."""
    own = {option: [getattr(wanted, option)] for option in varied}
    return all(own[option][0] in varied[option] for option in varied) and wanted in rule_sets(rules, own)
