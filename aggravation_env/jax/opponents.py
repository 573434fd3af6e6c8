"""The scripted players `random` and `expert` in JAX, and the loop in which they play up to one seat's next move.

`expert` is stated in `engine/scripted.py`, and its moves never change. Every array here ends with the games.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..board import BASE, Board
from ..engine.tables import tables_for
from ..rules import Rules
from .arrays import look_up, numbered, pick_bit, random_bits, row_of, total
from .moves import Positions, further_on, is_home, next_decisions, owner_for, seen_by, target_of, use_rolls

# The engine scores moves in float64, which JAX does not have by default, and float32 would break ties otherwise. So a
# score is the sum of a large and a small float32, which is exact to about 1e-13. With several rivals, the engine's own
# last bit now and then breaks a tie, and that is not copied.
Precise = tuple[Array, Array]
_TIE = 1e-11  # scores that are nearer are equal
_WINS = 1e3  # the score of a player's last move, beyond all others
_PARTS, _SMALLEST_PART = 8, 64  # the opponents play an eighth of a batch at once


def random_actions(rules: Rules, positions: Positions, legal: Array, bits: Array) -> Array:
    return pick_bit(legal, rules.num_actions, bits)


def expert_actions(rules: Rules, positions: Positions, legal: Array, bits: Any = None) -> Array:
    """The legal action with the best score. Ties go to the highest."""
    actions = numbered(rules.num_actions)
    large, small = (lax.collapse(part, 0, 2) for part in _expert_scores(rules, positions))
    large = jnp.where(legal >> actions & 1, large, -_WINS)
    behind = (large - large.max(axis=0)) + small
    return jnp.where(behind >= behind.max(axis=0) - _TIE, actions, 0).max(axis=0)


def _expert_scores(rules: Rules, positions: Positions) -> Precise:
    """[marble, route, games]."""
    rolls_left, center = tables_for(rules)[0]["rolls_left"], Board(rules).center
    owner = owner_for(rules, positions.marbles, positions.player)
    own = row_of(positions.marbles, owner)[:, None, None]
    source = own[:, 0]
    target = target_of(rules, positions.roll, source, numbered(rules.arms + 1))

    def home_gap(hole: Array) -> Array:
        return (center - 1 - hole - total((hole < own) & (own < center))) * is_home(rules, hole)

    finishes = total(is_home(rules, own)) + is_home(rules, target) - is_home(rules, source) == rules.marbles
    gain = jnp.where(finishes, _WINS, look_up(rolls_left, source) - look_up(rolls_left, target))
    race = _sum(gain, jnp.float32(0.5) * (home_gap(source) - home_gap(target)))
    risk_change = _add(_risk(rules, positions, owner, source), _negative(_risk(rules, positions, owner, target)))
    return _add(_add(race, risk_change), _damage(rules, positions, owner, target))


def _others(rules: Rules, positions: Positions, owner: Array, places: np.ndarray) -> tuple[Array, Array]:
    """The players at these `places` from `owner`, and their marbles by slot. Both broadcast with the scores."""
    others = further_on(rules, owner, places.astype(np.int32)[:, None])
    return others[:, None, None], row_of(positions.marbles[:, :, None], others)[:, :, None, None]


def _risk(rules: Rules, positions: Positions, owner: Array, holes: Array) -> Precise:
    """The chance that a marble on each of `holes` is hit within a round, times the rolls at stake."""
    tables = tables_for(rules)[0]
    rivals, marbles = _others(rules, positions, owner, np.flatnonzero(np.arange(rules.players) % rules.sides))
    theirs = look_up(tables["seen_by_rival"].astype(np.int32), owner, holes, rivals)
    reach = jnp.bitwise_or.reduce(look_up(tables["reach"].astype(np.int32), theirs, marbles))
    stake = _look_up_precisely(tables["stake"], holes)
    misses = _look_up_precisely(1 - tables["hit_chance"].astype(np.float64), reach)
    return _add(stake, _negative(functools.reduce(_multiply, zip(*misses, strict=True), stake)))


def _damage(rules: Rules, positions: Positions, owner: Array, target: Array) -> Precise:
    """The rolls that landing on `target` costs a rival, shared among the rival sides. A partner's count against it."""
    others, marbles = _others(rules, positions, owner, np.arange(1, rules.players))
    lost = total(jnp.where(marbles == seen_by(rules, owner, target, others), marbles, BASE))  # Base has no stake
    is_partner = total((lost != BASE) & (others % rules.sides == owner % rules.sides))
    hits = np.outer([1.0, -1.0], tables_for(rules)[0]["stake"])
    return _look_up_precisely(np.where(hits < 0, hits, hits / (rules.sides - 1)), is_partner, total(lost))


def _look_up_precisely(table: np.ndarray, *indices: Array) -> Precise:
    large = table.astype(np.float32)
    return look_up(large, *indices), look_up((table - large).astype(np.float32), *indices)


def _sum(one: Array, other: Array) -> Precise:
    """The rounded sum, and what the rounding lost."""
    rounded = one + other
    of_other = rounded - one
    return rounded, (one - (rounded - of_other)) + (other - of_other)


def _add(one: Any, other: Any) -> Precise:
    rounded, lost = _sum(one[0], other[0])
    return _sum(rounded, lost + one[1] + other[1])


def _negative(number: Precise) -> Precise:
    return -number[0], -number[1]


def _multiply(one: Precise, other: Precise) -> Precise:
    """Products of 12-bit halves are exact, so it does not matter whether the compiler fuses them with a sum."""
    a, c = (lax.reduce_precision(number[0], exponent_bits=8, mantissa_bits=11) for number in (one, other))
    b, d = one[0] - a, other[0] - c
    return _add(_sum(a * c, a * d), (b * c, b * d + one[0] * other[1] + one[1] * other[0]))


OPPONENTS: dict[str, Callable[..., Array]] = {"random": random_actions, "expert": expert_actions}


class Turns(NamedTuple):
    """Games on their way to the next decision of their `seat`."""

    positions: Positions
    legal: Array  # a bit for each action
    seat: Array
    waits: Array  # for the opponents, or for a die
    rounds: Array  # how often it has gone round the loop, which numbers its random draws

    @classmethod
    def of(cls, positions: Positions, seat: Array, waits: Any) -> Turns:
        """Games that have no legal action yet."""
        zeros = jnp.zeros_like(seat)
        return cls(positions, zeros, seat, zeros.astype(bool) | waits, zeros)


def play_opponents(rules: Rules, opponents: str, turns: Turns, keys: Array) -> Turns:
    """Play until no game `waits`: each has then been won, or its seat has a legal move.

    Most games need a few rounds, and the last of a thousand needs a hundred. So each round plays only a part of the
    batch, taken from the games that still wait. A game's draws depend on its key alone.
    """
    part = min(len(keys), max(len(keys) // _PARTS, _SMALLEST_PART))

    def one_round(turns: Turns, keys: Array) -> Turns:
        bits = random_bits(jax.vmap(jax.random.fold_in)(keys, turns.rounds), 3)
        actions = OPPONENTS[opponents](rules, turns.positions, turns.legal, bits[2])
        positions, legal = next_decisions(rules, use_rolls(rules, turns.positions, actions, turns.legal != 0), bits)
        return Turns(positions, legal, turns.seat, (legal != 0) & (positions.player != turns.seat), turns.rounds + 1)

    def one_round_of_some(turns: Turns) -> Turns:
        (rows,) = jnp.nonzero(turns.waits, size=part, fill_value=len(keys))
        some = one_round(jax.tree.map(lambda array: array.at[..., rows].get(mode="clip"), turns), keys[rows])
        return jax.tree.map(lambda array, new: array.at[..., rows].set(new, mode="drop"), turns, some)

    return lax.while_loop(lambda turns: turns.waits.any(), one_round_of_some, turns) if part else turns
