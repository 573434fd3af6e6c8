"""Which games can be solved on this machine."""

from __future__ import annotations

from ..common.checks import InputError
from ..engine.marble_sets import set_count
from ..rules import Rules

BYTES_TO_SOLVE, BYTES_TO_GRADE = 21, 72  # for each pair of marble sets


def is_quick_to_solve(rules: Rules) -> bool:
    return rules.players == 2 and rules.marbles <= 2


def require_solvable(rules: Rules, bytes_per_pair: int = BYTES_TO_SOLVE) -> None:
    if rules.players != 2:
        raise InputError(
            f"Only two players can be solved, not {rules.players}: with more, a player can decide which rival "
            "wins, so a position has no single value. Use --players 2 --marbles 2."
        )
    pairs, available = set_count(rules) ** 2, _available_memory()
    if pairs * bytes_per_pair > available:
        raise InputError(
            f"{rules!r} is too large: {pairs:,} positions need {pairs * bytes_per_pair / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:.1f} GB is free. Use fewer marbles: --marbles 2 or 1."
        )


def _available_memory() -> int:
    import psutil  # here, so that an environment's start-up does not pay for it

    available = psutil.virtual_memory().available
    try:  # a container's limit is not in the machine's figures
        with open("/sys/fs/cgroup/memory.max") as limit:
            return min(available, int(limit.read()))
    except (OSError, ValueError):
        return available
