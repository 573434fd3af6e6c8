"""What "champion" means in files that release 0.1.0 stored: champion-v1 wherever that can play at all."""

from __future__ import annotations

from aggravation_env import Rules, player_names
from aggravation_env.common.champion_files import V1, V1_FILES


def champion_was_v1(name: str, rules: Rules) -> bool:
    """Whether a player's `name`, with any depth, stood for champion-v1 then, and stands for champion-v2 now."""
    return name.partition("@")[0] == "champion" and V1 in player_names(rules) and rules not in V1_FILES
