"""The game in JAX beside pgx's `connect_four`: 65,536 games on a GPU if JAX finds one, and else 1,024 on the CPU.

Each call is one compiled step of all games, with a random legal action, an observation and an automatic reset.
"""

import os

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before JAX starts its threads, which inherit this

import jax
import jax.numpy as jnp
import numpy as np
import pgx
import pgx.experimental

from aggravation_env import Rules
from aggravation_env.jax import auto_reset, make
from timing import rates, ratio, summary


def one_draw(key, masks):
    """One random number for each game, where a mask fits into the bits of a word. It is the quickest way for all."""
    count = masks.shape[1]
    if count > 31:
        return categorical(key, masks)
    legal = (masks << np.arange(count, dtype=np.int32)).sum(axis=1)
    up_to = jax.lax.population_count(legal & (2 << np.arange(count, dtype=np.int32)[:, None]) - 1)
    return (up_to <= jax.random.uniform(key, (len(masks),)) * up_to[-1]).sum(axis=0)


def categorical(key, masks):
    """One for each action, as when a policy is sampled. On a CPU that takes longer than our game does."""
    return jax.random.categorical(key, jnp.where(masks, 0.0, -jnp.inf))


def steps_of(init, step, size, choose):
    @jax.jit
    def advance(state, key):
        key, choice, dice = jax.random.split(key, 3)
        return jax.vmap(step)(state, choose(choice, state.legal_action_mask), jax.random.split(dice, size)), key

    held = [jax.jit(jax.vmap(init))(jax.random.split(jax.random.key(0), size)), jax.random.key(1)]

    def play():
        held[:] = advance(*held)
        held[0].observation.block_until_ready()
        return size

    return play, held[0].observation[0].size


def pgx_steps(name, size, choose=one_draw):
    env = pgx.make(name)
    return steps_of(env.init, pgx.experimental.auto_reset(env.step, env.init), size, choose)


def our_steps(size, choose=one_draw, **options):
    env = make(**options)
    play, numbers = steps_of(env.init, auto_reset(env), size, choose)
    for _ in range(300):  # games in all their stages
        play()
    return play, numbers


if __name__ == "__main__":
    on_cpu = jax.default_backend() == "cpu"
    size = 1024 if on_cpu else 65_536
    print(f"{size:,} games on {jax.devices()[0].device_kind}{', since JAX has found no GPU' * on_cpu}")
    variants = {
        one_draw: {
            "four players": {},
            "six players in three teams, safe stars": {"rules": Rules(6, teams=3, safe_stars=True)},
            "one seat of four against random": {"opponents": "random"},
            "one seat of four against expert": {"opponents": "expert"},
        },
        categorical: {"four players": {}},
    }
    for choose, ours in variants.items():
        contestants = {name: our_steps(size, choose, **options)[0] for name, options in ours.items()}
        found = rates({"connect_four": pgx_steps("connect_four", size, choose)[0], **contestants})
        print(f"| actions by {choose.__name__} | steps/s | times connect_four |")
        for name, values in found.items():
            print(f"| {name} | {summary(values)} | {ratio(values, found['connect_four'])} |")
