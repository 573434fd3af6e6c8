"""The game as pure JAX functions, for `jit`, `vmap` and `scan`. It needs the `[jax]` extra.

Begin with `make`. Actions, holes and observations are numbered as everywhere else. The dice come from JAX's keys, so
no seed gives the games of the other environments.
"""

from ..util.imports import require_extra

require_extra("jax", "aggravation_env.jax", "jax")

from .env import Env, State, auto_reset, expert_action, make, random_action

__all__ = ["Env", "State", "auto_reset", "expert_action", "make", "random_action"]
