"""How many of a language model's replies could not be read, as every result tells it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from aggravation_env import LoadedPlayer
from aggravation_env.text import LoadedTextPlayer


def _text_players(player: LoadedPlayer) -> set[LoadedTextPlayer]:
    return {member for member in player.members if isinstance(member, LoadedTextPlayer)}


def replies_so_far(players: Sequence[LoadedPlayer]) -> np.ndarray:
    """[player, 2]: all its replies, and the unreadable ones. Take it around a piece of work, where that runs."""
    counts = np.zeros((len(players), 2), np.int64)
    for row, player in zip(counts, players, strict=True):
        for member in _text_players(player):
            row += member.replies, member.unreadable
    return counts


class Replies:
    """The counts that go into one result. A player's own go on from result to result, and stay behind on Ray."""

    def __init__(self) -> None:
        self._counts: dict[LoadedPlayer, Any] = {}

    def add(self, players: Sequence[LoadedPlayer], counts: np.ndarray) -> None:
        for player, row in dict(zip(players, counts, strict=True)).items():  # once, however many seats it has
            self._counts[player] = self._counts.get(player, 0) + row

    def settings(self, player: LoadedPlayer) -> dict[str, Any]:
        """The player's `settings`, with its counts if it is a language model."""
        settings = player.settings
        if not _text_players(player):
            return settings
        count, unreadable = map(int, self._counts.get(player, (0, 0)))
        share = unreadable / count if count else 0.0
        note = f"{unreadable:,} of {count:,} replies ({share:.1%}) could not be read."
        note += " A random legal move was played for each." * bool(unreadable)
        replies = {"count": count, "unreadable": unreadable, "unreadable_share": share, "played_instead": "random"}
        return settings | {"replies": replies, "notes": [*settings.get("notes", ()), note]}
