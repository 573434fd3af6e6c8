"""Array code that XLA compiles well. Two habits make the game about five times as quick on a CPU.

The games lie along the last axis. `vmap` would put them first, as in [games, players, marbles], and XLA would vectorize
along the short axis. So the inside is written for batches, and `for_one_game` hides that.

Choices and counts are sums over an axis. XLA stores the result of a sum, but repeats a chain of `where`s in each of
its users.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """Let arrays broadcast and mix their types as by default, whatever the user has set."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def for_one_game(of_batch: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function of one game from one whose arrays all begin with the games. `vmap` gives it whole batches."""

    @jax.custom_batching.custom_vmap
    def of_games(*arguments: Any) -> Any:
        with usual_promotion():
            return of_batch(*arguments)

    @of_games.def_vmap
    def of_more_games(size: int, is_mapped: Any, *arguments: Any) -> tuple[Any, Any]:
        def whole(array: Array, mapped: bool) -> Array:
            return array if mapped else jnp.broadcast_to(array, (size, *array.shape))

        arguments = jax.tree.map(whole, arguments, tuple(is_mapped))
        games = jax.tree.leaves(arguments)[0].shape[:2]
        found = of_games(*jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), arguments))
        return jax.tree.map(lambda array: array.reshape(games + array.shape[1:]), found), jax.tree.map(
            lambda _: True, found
        )

    def of_one(*arguments: Any) -> Any:
        return jax.tree.map(lambda array: array[0], of_games(*jax.tree.map(lambda array: array[None], arguments)))

    return of_one


def numbered(count: int, axes: int = 2) -> np.ndarray:
    """[count, 1, ...]: the numbers of the rows of an array with so many `axes`."""
    return np.arange(count, dtype=np.int32).reshape(-1, *[1] * (axes - 1))


def look_up(table: np.ndarray, *indices: Any) -> Array:
    """`table[indices]`, for indices that are known to lie inside it. One flat index makes the cheapest gather."""
    flat = indices[0]
    for size, index in zip(table.shape[1:], indices[1:], strict=True):
        flat = flat * size + index
    return jnp.asarray(table.reshape(-1)).at[flat.astype(jnp.uint32)].get(mode="promise_in_bounds")


def row_of(rows: Array, index: Array) -> Array:
    """Each game's row at its own `index`, without a gather."""
    return total(jnp.where(numbered(len(rows), rows.ndim) == index, rows, 0))


def select(condition: Array, one: Any, other: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, condition), one, other)


def total(rows: Array, axis: int = 0) -> Array:
    """A sum that stays int32, even if the user has turned on 64-bit numbers."""
    return rows.sum(axis, dtype=jnp.int32)


def as_bits(rows: Array) -> Array:
    """Rows of bools as one number, with a bit for each."""
    return total(rows.astype(jnp.int32) << numbered(len(rows), rows.ndim))


def random_bits(keys: Array, words: int) -> Array:
    """uint32 [words, games], from each game's own key."""
    return jax.vmap(lambda key: jax.random.bits(key, (words,), jnp.uint32), out_axes=1)(keys)


def below(limit: Any, bits: Array) -> Array:
    """Turn 32 random bits into a whole number below a `limit` of less than 2**16: the top half of their product."""
    limit = jnp.uint32(limit)
    return (((bits >> 16) * limit + ((bits & 0xFFFF) * limit >> 16)) >> 16).astype(jnp.int32)


def pick(weights: Array, bits: Array) -> Array:
    """Turn 32 random bits into the number of one of a few rows, drawn by whole `weights`."""
    up_to = total(weights * np.tri(len(weights), dtype=np.int32)[..., None], axis=1)
    return total(up_to <= below(up_to[-1], bits))


def pick_bit(choices: Array, width: int, bits: Array) -> Array:
    """Turn 32 random bits into the place of one of the bits that are set in `choices`."""
    up_to = jax.lax.population_count(choices & ((2 << numbered(width - 1)) - 1))
    return total(up_to <= below(jax.lax.population_count(choices), bits))
