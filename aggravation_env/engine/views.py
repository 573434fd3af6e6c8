"""Fresh arrays of observations and masks for the players to move."""

from __future__ import annotations

import numpy as np

from ..checks import MAX_BATCH
from ..rules import Rules
from .buffers import Buffers
from .kernels import mask_movers, observe_movers
from .observations import observation_size, tables_to_show
from .tables import tables_for
from .threads import in_slices

MAX_OBSERVATION_BYTES = 8 << 30


def max_games(rules: Rules, kind: int) -> int:
    return min(MAX_BATCH, MAX_OBSERVATION_BYTES // (4 * observation_size(rules, kind)))


def observations_of(
    rules: Rules, games: np.ndarray, kind: int, threads: int = 1, buffers: Buffers | None = None
) -> np.ndarray:
    if len(games) > max_games(rules, kind):
        raise ValueError(f"At most {max_games(rules, kind):,} games can be given this observation at once.")
    tables, out = (
        tables_to_show(rules, kind),
        (buffers or Buffers()).floats(len(games), observation_size(rules, kind)),
    )
    in_slices(lambda rows: observe_movers(tables, games[rows], kind, out[rows]), len(games), threads)
    return out


def masks_of(rules: Rules, games: np.ndarray, threads: int = 1) -> np.ndarray:
    tables, out = tables_for(rules), np.empty((len(games), rules.num_actions), np.int8)
    in_slices(lambda rows: mask_movers(tables, games[rows], out[rows]), len(games), threads)
    return out
