"""The solved game, its cache, and the `perfect` player."""

from __future__ import annotations

import hashlib
import json
import os
import warnings
import zlib
from pathlib import Path

import numpy as np
import platformdirs
import safetensors
import safetensors.numpy

from aggravation_env.engine.hands import hand_count, hand_index
from aggravation_env.engine.jit import kernel
from aggravation_env.engine.moves import wide
from aggravation_env.engine.tables import tables_for
from aggravation_env.engine.threads import thread_count
from aggravation_env.files import write_atomically
from aggravation_env.lookahead import Estimator, ValuePlayer
from aggravation_env.rules import Rules, require_rules

from ..progress import progress_bar
from .graph import graph_of, require_solvable
from .iteration import PERFECT, iterate

FORMAT = 1


@kernel
def _look_up(tables: np.ndarray, games: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(games)):
        mover = wide(games[row].player)
        value = values[hand_index(tables[0], games[row], mover), hand_index(tables[0], games[row], 1 - mover)]
        out[row, mover], out[row, 1 - mover] = value, 1 - value


class _ExactValues(Estimator):
    name = "perfect"

    def __init__(self, rules: Rules, values: np.ndarray) -> None:
        self.rules, self.values = rules, values

    def estimate(self, games: np.ndarray) -> np.ndarray:
        out = np.empty((len(games), 2), np.float32)
        _look_up(tables_for(self.rules), games, self.values, out)
        return out


class Solution(ValuePlayer):
    """Perfect play. It is a Player, and its `win_chances` and `move_values` are exact."""

    def __init__(self, rules: Rules, values: np.ndarray, positions: int, residual: float, sweeps: int) -> None:
        super().__init__("perfect", _ExactValues(rules, values))
        self.first_player_wins = float(values[0, 0])  # before the first roll
        self.positions, self.residual, self.sweeps = positions, residual, sweeps


def cache_path(rules: Rules) -> Path:
    folder = os.environ.get("AGGRAVATION_CACHE") or platformdirs.user_cache_dir("aggravation-env")
    key = hashlib.sha256(json.dumps(vars(rules), sort_keys=True).encode()).hexdigest()[:16]
    return Path(folder) / f"solution-v{FORMAT}-{key}.safetensors"


def solve(rules: Rules, *, threads: int | None = None, progress: bool = False) -> Solution:
    """Solve a two-player game, or take its solution from the user's cache folder."""
    threads, path = thread_count(threads), cache_path(require_rules(rules))
    if solution := read_solution(path, rules):
        return solution
    require_solvable(rules)
    graph = graph_of(rules)
    with progress_bar("Solving", progress) as report:
        both, residual, sweeps = iterate(graph, PERFECT, PERFECT, threads, report)
    values = both[:, :, 0].copy()
    del both
    figures = {"positions": int(graph.live.sum()), "residual": residual, "sweeps": sweeps}
    about = json.dumps({"format": FORMAT, "rules": vars(rules), **figures})
    try:
        write_atomically(path, safetensors.numpy.save({"values": values}, {"about": about, "crc": _crc(about, values)}))
    except OSError as error:
        warnings.warn(f"The solution is not cached. {error.strerror}", stacklevel=2)
    return Solution(rules, values, **figures)  # type: ignore[arg-type]


def _crc(about: str, values: np.ndarray) -> str:
    return str(zlib.crc32(values.data, zlib.crc32(about.encode())))


def read_solution(path: Path, rules: Rules) -> Solution | None:
    """None if the file is missing, damaged, or for other rules."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text, crc, values = file.metadata()["about"], file.metadata()["crc"], file.get_tensor("values")
        about = json.loads(text)
        fits = (about["format"], about["rules"]) == (FORMAT, vars(rules)) and values.dtype == np.float32
        if fits and values.shape == (hand_count(rules),) * 2 and crc == _crc(text, values):
            return Solution(rules, values, about["positions"], about["residual"], about["sweeps"])
    except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError):
        pass
    return None
