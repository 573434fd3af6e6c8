"""Who sits against a learner."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..checks import finite_number, shown
from ..players.base import BatchPlayer, Player
from ..players.drivers import Drivers
from ..players.named import as_batch_player
from ..rules import Rules
from .episodes import SHARES


class OpponentPool:
    """Opponents from which a seat draws anew for each game, in proportion to `weights`."""

    def __init__(self, players: Sequence[str | Player], weights: Sequence[float] | None = None) -> None:
        if not isinstance(players, list | tuple) or not players:
            raise ValueError(f"A pool needs a list of one or more players, not {shown(players)}.")
        self.players = list(players)
        given = [1.0] * len(players) if weights is None else weights
        self.weights = [finite_number("A weight", weight) for weight in given]
        if len(self.weights) != len(players) or min(self.weights) < 0 or not sum(self.weights):
            raise ValueError("A pool needs one weight for each player, none negative and not all zero.")


Opponent: TypeAlias = str | Player | OpponentPool
Opponents: TypeAlias = Opponent | Sequence[Opponent]


def lineup_for(opponents: Opponents, rules: Rules) -> tuple[Drivers, np.ndarray]:
    """The drivers, and for each seat to the learner's left the SHARES entries that it draws from."""
    others = rules.players - 1
    seats: list[Any] = list(opponents) if isinstance(opponents, list | tuple) else [opponents] * others
    if len(seats) != others:
        raise ValueError(
            f"opponents lists {len(seats)} players, but {rules.players} players leave {others} other seats. "
            "Give one for each, or a single one for all."
        )
    pools = [seat if isinstance(seat, OpponentPool) else OpponentPool([seat]) for seat in seats]
    made: dict[object, BatchPlayer] = {}
    for player in (player for pool in pools for player in pool.players):
        if _identity(player) not in made:
            made[_identity(player)] = as_batch_player(player, rules)
    drivers = Drivers(list(made.values()))
    number = dict(zip(made, drivers.numbers, strict=True))
    lineup = []
    for pool in pools:
        bounds = np.cumsum(pool.weights) / sum(pool.weights)
        picks = np.searchsorted(bounds, (np.arange(SHARES) + 0.5) / SHARES)
        lineup.append(np.array([number[_identity(player)] for player in pool.players])[picks])
    return drivers, np.array(lineup)


def _identity(player: object) -> object:
    return player if isinstance(player, str) else id(player)
