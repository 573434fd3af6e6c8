"""What the network of a policy checkpoint is given. Training runs this on torch, and play on NumPy."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any


def scorer_width(layout: Mapping[str, Any]) -> int:
    """The network's number of inputs, given the layout of the "moves" observation."""
    return layout["moves"].shape[1] + math.prod(layout["standings"].shape)


def scorer_inputs(observations: Any, layout: Mapping[str, Any], library: Any) -> tuple[Any, Any, Any]:
    """For each legal move: its row, its action, and its features followed by the standings.

    `library` is numpy or torch, whichever `observations` belongs to.
    """
    moves = layout["moves"].of(observations)
    rows, actions = library.where(moves[:, :, 0] != 0)  # a move's first feature says that it is legal
    standings = observations[:, layout["standings"].slice]
    return rows, actions, library.concatenate([moves[rows, actions], standings[rows]], axis=1)
