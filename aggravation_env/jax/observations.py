"""The observations "holes" and "board" in JAX, each [games, size]. `observation_layout` describes them."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..board import BASE, Board
from ..engine.tables import seat_spacings
from ..observations import observation_layout, observation_size
from ..rules import Rules
from .arrays import look_up, numbered, row_of, total
from .moves import Positions, further_on, owner_for


def _point_of_view(rules: Rules, positions: Positions, observer: Array) -> tuple[Array, Array, Array]:
    """Whose marbles come first in the observer's view, how many places later the mover sits, and the seat spacing."""
    viewpoint = owner_for(rules, positions.marbles, observer)
    return viewpoint, further_on(rules, positions.player, rules.players - viewpoint), viewpoint % seat_spacings(rules)


def _holes(rules: Rules, positions: Positions, observer: Array) -> Array:
    viewpoint, mover, seat_spacing = _point_of_view(rules, positions, observer)
    marbles = row_of(positions.marbles[:, None], further_on(rules, viewpoint, numbered(rules.players))[:, None])
    return jnp.vstack([*marbles, positions.roll, mover, seat_spacing]).T.astype(jnp.float32)


def _board(rules: Rules, positions: Positions, observer: Array) -> Array:
    viewpoint, mover, seat_spacing = _point_of_view(rules, positions, observer)
    start = {name: part.slice.start for name, part in observation_layout(rules, "board").items()}
    places = further_on(rules, numbered(rules.players), rules.players - viewpoint)
    rows = start["board"] + len(Board(rules).holes) * places
    shares = np.arange(rules.marbles + 1, dtype=np.float32) / np.float32(rules.marbles)
    in_base = look_up(shares, total(positions.marbles == BASE, axis=1))
    mover += start["mover"]
    roll = jnp.where(positions.roll > 0, start["roll"] + positions.roll - 1, mover)  # no die: a 1 that is there anyway
    out = jnp.zeros((len(observer), observation_size(rules, "board")), jnp.float32)
    for columns, numbers in [
        (rows[:, None] + positions.marbles, 1),
        (rows + BASE, in_base),
        (jnp.stack([roll, mover, start["seat_spacing"] + seat_spacing]), 1),
    ]:
        out = out.at[jnp.arange(len(out)), columns].set(numbers, mode="promise_in_bounds")
    return out


WRITERS = {"holes": _holes, "board": _board}
