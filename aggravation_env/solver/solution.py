"""The solved game, its cache, and the `perfect` player."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import NoReturn

import numpy as np

from ..common.checks import InputError
from ..common.files import user_path
from ..common.progress import progress_bar
from ..common.stored_rules import stored_rules
from ..common.tensor_file import SOLUTION, read_tensor_file, write_tensor_file
from ..common.threads import thread_count
from ..engine.marble_sets import set_count
from ..engine.solver.graph import graph_of, look_up_values
from ..engine.solver.iteration import PERFECT, iterate
from ..engine.tables import tables_for
from ..players.names import NAMED, Named
from ..players.values import CompiledValuePlayer
from ..rules import Rules, require_rules
from ..states import States
from .limits import is_quick_to_solve, require_solvable

FORMAT = 1


class Solution(CompiledValuePlayer):
    """Perfect play, as `solve` returns it: a `ValuePlayer` whose values are exact.

    Attributes:
        first_player_wins: The chance of the player who begins, before its first roll.
        positions: How many unfinished positions the game has.
        residual: The largest error that is left in Bellman's equation.
        sweeps: How many sweeps of value iteration it took.
        cache_path: The file in which the solution is cached.
    """

    def __init__(self, rules: Rules, values: np.ndarray, positions: int, residual: float, sweeps: int) -> None:
        super().__init__("perfect", rules)
        if rules.players != 2 or values.shape != (set_count(rules),) * 2 or values.dtype != np.float32:
            raise InputError(f"These are not the values of {rules!r}. Get a Solution from solve().")
        self._table, self.cache_path = values, cache_path(rules)
        self.first_player_wins = float(values[0, 0])
        self.positions, self.residual, self.sweeps = positions, residual, sweeps

    def _estimate(self, states: States) -> np.ndarray:
        values = np.empty((len(states), 2), np.float32)
        look_up_values(tables_for(self.rules), states._games, self._table, values)
        return values

    def _searching(self, depth: int) -> NoReturn:
        raise InputError(f"{self.name} cannot search: its values are exact at any depth. Leave the depth out.")


def cache_path(rules: Rules) -> Path:
    import platformdirs  # here, so that an environment's start-up does not pay for it

    folder = os.environ.get("AGGRAVATION_CACHE") or platformdirs.user_cache_dir("aggravation-env")
    key = hashlib.sha256(json.dumps(stored_rules(rules), sort_keys=True).encode()).hexdigest()[:16]
    return user_path(folder) / f"solution-v{FORMAT}-{key}.safetensors"


def solve(rules: Rules, *, threads: int | None = None, progress: bool = False) -> Solution:
    """Solve a two-player game, or take its solution from the cache folder (`AGGRAVATION_CACHE`, or the user's).

    Args:
        rules: Two players. One or two marbles take seconds; three need 33 GB.
        threads: How many threads to use; by default one for each core.
        progress: Show a progress bar on stderr.

    Raises:
        InputError: There are more than two players, or the game does not fit in memory.
    """
    threads, path = thread_count(threads), cache_path(require_rules(rules))
    if solution := read_solution(path, rules):
        return solution
    require_solvable(rules)
    graph = graph_of(rules)
    with progress_bar("Solving", progress) as report:
        both, residual, sweeps = iterate(graph, PERFECT, PERFECT, threads, report)
    values, positions = both[:, :, 0].copy(), int(graph.live.sum())
    del both
    about = {
        "format": FORMAT,
        "rules": stored_rules(rules),
        "positions": positions,
        "residual": residual,
        "sweeps": sweeps,
    }
    try:
        write_tensor_file(path, SOLUTION, about, {"values": values})
    except OSError as error:
        warnings.warn(f"The solution is not cached. {error.strerror}", stacklevel=2)
    return Solution(rules, values, positions, residual, sweeps)


def read_solution(path: Path, rules: Rules) -> Solution | None:
    """None if the file is missing, damaged, or for other rules."""
    try:
        about, tensors, intact = read_tensor_file(path, SOLUTION)
        if intact and about["format"] == FORMAT and Rules(**about["rules"]) == rules:
            return Solution(rules, tensors["values"], about["positions"], about["residual"], about["sweeps"])
    except (OSError, InputError, LookupError, TypeError):
        pass
    return None


NAMED["perfect"] = Named(functools.partial(solve, progress=True), is_quick_to_solve)
