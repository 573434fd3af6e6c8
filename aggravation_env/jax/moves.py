"""What `engine/moves.py` does, in JAX: blocking, hits, safe stars, whose turn it is, and winning.

The paths of a single marble come from `board.py`, through the engine's tables. Every array ends with the games.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..board import BASE, ROLLS, Board
from ..engine.layout import NOBODY
from ..engine.tables import tables_for
from ..rules import Rules, members
from .arrays import as_bits, below, look_up, numbered, pick, pick_bit, row_of, select, total


class Positions(NamedTuple):
    marbles: Array  # [players, marbles, games], sorted
    player: Array
    roll: Array  # 0 before the die is cast, and once the game is over


def openings(rules: Rules, bits: Array) -> Positions:
    """New games, before their first die."""
    zeros = jnp.zeros_like(bits, jnp.int32)  # under `shard_map`, constants would have another type than later positions
    marbles = jnp.broadcast_to(zeros + BASE, (rules.players, rules.marbles, len(bits)))
    return Positions(marbles, below(rules.players, bits), zeros)


def further_on(rules: Rules, player: Any, places: Any) -> Array:
    """The player who sits from 0 to `players` places to the left."""
    return jnp.where(player + places < rules.players, player + places, player + places - rules.players)


def is_home(rules: Rules, holes: Array) -> Array:
    board = Board(rules)
    return (holes >= board.home) & (holes < board.center)


def _finished(rules: Rules, marbles: Array) -> Array:
    """A bit for each player whose marbles are all Home."""
    return as_bits(is_home(rules, marbles[:, 0]) & is_home(rules, marbles[:, -1]))


def winner_of(rules: Rules, marbles: Array) -> Array:
    """The side that has won, or NOBODY."""
    finished, winner = _finished(rules, marbles), jnp.int32(NOBODY)
    for side in range(rules.sides):
        team = sum(1 << player for player in members(rules, side))
        winner = jnp.where((finished & team) == team, side, winner)
    return winner


def owner_for(rules: Rules, marbles: Array, player: Any) -> Array:
    """Whose marbles `player` moves: its own, or once they are Home its next unfinished partner's."""
    owner = player
    if rules.teams:
        finished = _finished(rules, marbles)
        for _ in members(rules, 0):  # right round the team, if all have finished
            owner = jnp.where(finished >> owner & 1, further_on(rules, owner, rules.sides), owner)
    return owner


def _place_of(rules: Rules, roll: Any) -> tuple[Any, Any]:
    """Routes are bits in one int32 word on four arms, and in two on six. The word of a roll, and its first bit."""
    word, place = divmod(roll - 1, 31 // (rules.arms + 1))
    return word, place * (rules.arms + 1)


def _in_words(rules: Rules, is_open: np.ndarray) -> np.ndarray:
    """Bools [roll, ..., route] as int32 [word, ...]."""
    words = np.zeros((1 + _place_of(rules, ROLLS[-1])[0], *is_open.shape[1:-1]), np.int64)
    for roll in ROLLS:
        word, first = _place_of(rules, roll)
        words[word] |= is_open[roll] @ (1 << (first + np.arange(rules.arms + 1)))
    return words.astype(np.int32)


def _routes_with(rules: Rules, words: list[Array], roll: Any) -> Array:
    word, first = _place_of(rules, roll)
    return jnp.where(word == 0, words[0], words[-1]) >> first & ((1 << (rules.arms + 1)) - 1)


@functools.lru_cache(maxsize=64)
def _unblocked(rules: Rules) -> np.ndarray:
    """[word, hole, own marble]: the routes from the hole that the marble leaves open."""
    bits = np.add.outer(8 * np.arange(1 + len(ROLLS)), np.arange(rules.arms + 1))[:, None, None]
    return _in_words(rules, tables_for(rules)[0]["open_routes"][..., None] >> bits & 1)


@functools.lru_cache(maxsize=64)
def _safe_stars(rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    """[player, hole]: a bit for each star of the board. [word, player, hole, such bits]: the routes onto none."""
    targets, board = tables_for(rules)[0]["target"][..., : rules.arms + 1], Board(rules)
    star_bits = np.zeros((rules.players, targets.shape[1]), np.int32)
    for player, star in itertools.product(range(rules.players), board.stars):
        star_bits[player, star] = 1 << ((board.stars.index(star) + rules.seats[player]) % rules.arms)
    landed_on = star_bits[:, targets].swapaxes(0, 1)[..., None, :]
    return star_bits, _in_words(rules, (landed_on & numbered(1 << rules.arms)) == 0)


def open_routes(rules: Rules, marbles: Array) -> list[Array]:
    """For each word, [players, marbles, games]: the routes that neither a player's own marbles nor safe stars close."""
    blockers = marbles.swapaxes(0, 1)[:, :, None]
    words = [jnp.bitwise_and.reduce(look_up(table, marbles, blockers)) for table in _unblocked(rules)]
    if rules.safe_stars:
        (star_bits, tables), players = _safe_stars(rules), numbered(rules.players, 3)
        taken = total(total(look_up(star_bits, players, marbles)))
        words = [word & look_up(table, players, marbles, taken) for word, table in zip(words, tables, strict=True)]
    has_moves = (marbles != BASE) | (numbered(rules.marbles) == 0)  # of those in Base, only the first
    return [jnp.where(has_moves, word, 0) for word in words]


def legal_actions(rules: Rules, positions: Positions, routes: list[Array]) -> Array:
    """One bit for each legal action."""
    owner = owner_for(rules, positions.marbles, positions.player)
    of_slots = _routes_with(rules, [row_of(word, owner) for word in routes], positions.roll)
    return total(jnp.where(positions.roll == 0, 0, of_slots) << (numbered(rules.marbles) * (rules.arms + 1)))


def target_of(rules: Rules, roll: Array, source: Array, route: Any) -> Array:
    return look_up(tables_for(rules)[0]["target"].astype(np.int32), roll, source, route)


def seen_by(rules: Rules, owner: Array, holes: Array, other: Any) -> Array:
    """Another player's number for `owner`'s holes, or -1."""
    return look_up(tables_for(rules)[0]["seen_by"].astype(np.int32), owner, holes, other)


def use_rolls(rules: Rules, positions: Positions, actions: Array, moves: Array) -> Positions:
    """Play a legal action where a game `moves`, and else pass. Hand the die on without casting it."""
    marbles, player, roll = positions
    owner, players = owner_for(rules, marbles, player), numbered(rules.players)
    slot, route = divmod(jnp.where(moves, actions, 0), rules.arms + 1)
    source = row_of(row_of(marbles, owner), slot)
    target = target_of(rules, roll, source, route)
    # Every other player loses the marble that it has on the target, if any, and gets it back in Base.
    sources, targets = select(players == owner, (source, target), (seen_by(rules, owner, target, players), BASE))
    marbles = _relocated(marbles, jnp.where(moves, sources, -1), targets)
    rolls_again = (roll == 6) & (moves | rules.unused_six_rolls_again)
    keeps_die = rolls_again | (roll == 0) | (winner_of(rules, marbles) != NOBODY)
    return Positions(marbles, jnp.where(keeps_die, player, further_on(rules, player, 1)), jnp.zeros_like(roll))


def _relocated(marbles: Array, sources: Array, targets: Array) -> Array:
    """Put each player's first marble on its source, if it has one there, on its target. The marbles stay sorted."""
    sources, slots = sources[:, None], numbered(marbles.shape[1])
    is_moved = (marbles == sources) & (slots == total(marbles < sources, axis=1)[:, None])
    holes = jnp.where(is_moved, targets[:, None], marbles)
    distinct = len(slots) * holes + slots  # so that marbles in Base get different ranks
    ranks = total(distinct[:, :, None] < distinct[:, None], axis=1)
    return total(jnp.where(ranks[:, :, None] == slots, holes[:, :, None], 0), axis=1)


def decision_weights(rules: Rules, positions: Positions, routes: list[Array]) -> tuple[Array, Array]:
    """Who will be the next to have a legal move, in positions before the roll, however many passes come first.

    A round of passes ends where it began, so the chances are in proportion to those of the first round. Somebody can
    always move: a player is stuck only in the center, behind a marble on a safe star, and that one is not stuck.

    Returns:
        For each player, a whole weight, and a bit for each die that it can use. Those dice are equally likely.
    """
    players = numbered(rules.players)
    words = [jnp.bitwise_or.reduce(word, axis=1) for word in routes]
    usable = as_bits(_routes_with(rules, words, np.array(ROLLS, np.int32)[:, None, None]) != 0)
    if rules.teams:
        usable = row_of(usable[:, None], owner_for(rules, positions.marbles, players))
    moving = jax.lax.population_count(usable)
    faces = 5 + (usable >> 5) if rules.unused_six_rolls_again else 6  # a six that is only rolled again is no face
    turn = further_on(rules, players, rules.players - positions.player)
    # Those before a player must pass. The faces of those after it bring all chances to one denominator.
    factors = jnp.where(turn == turn[:, None], moving, faces - moving * (turn < turn[:, None]))
    return factors.prod(axis=1, dtype=jnp.int32), usable


def next_decisions(rules: Rules, positions: Positions, bits: Array) -> tuple[Positions, Array]:
    """Cast dice until somebody can move, by two words of random `bits`. Returns the positions and `legal_actions`."""
    routes = open_routes(rules, positions.marbles)
    weights, usable = decision_weights(rules, positions, routes)
    player = pick(weights, bits[0])
    roll = 1 + pick_bit(row_of(usable, player), len(ROLLS), bits[1])
    goes_on = winner_of(rules, positions.marbles) == NOBODY
    positions = Positions(positions.marbles, *select(goes_on, (player, roll), (positions.player, 0)))
    return positions, legal_actions(rules, positions, routes)
