"""Exact play for two players with few marbles: `solve`, the `perfect` player, and grades without sampling."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from .engine import solver as kernels
from .engine.features.marble_sets import set_count
from .engine.scripted import RANDOM
from .engine.solver import LISTED, PERFECT, UNIFORM, Graph, Policy
from .engine.tables import tables_for
from .formats.rules import stored_rules
from .formats.tensor_file import SOLUTION, read_tensor_file, write_tensor_file
from .game import Game, Move
from .players.base import LoadedPlayer
from .players.built_in import NAMED, Named
from .players.loading import load_player, rules_for
from .players.pools import LoadedPool
from .players.values import CompiledValuePlayer
from .rules import Rules, require_rules
from .states import States
from .util.checks import InputError, whole_number
from .util.files import user_path
from .util.reporting import Reportable, progress_bar
from .util.threads import in_slices, stop_if_unwanted, thread_count

FORMAT = 1
_BYTES_TO_SOLVE, _BYTES_TO_GRADE = 21, 72  # for each pair of marble sets
_SPOT_CHECK = 97  # a player is asked again about one position in so many, to see that its moves do not vary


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
        kernels.look_up_values(tables_for(self.rules), states._games, self._table, values)
        return values

    def _searching(self, depth: int) -> NoReturn:
        raise InputError(f"{self.name} cannot search: its values are exact at any depth. Leave the depth out.")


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
    _require_solvable(rules, _BYTES_TO_SOLVE)
    graph = kernels.graph_of(rules)
    with progress_bar("Solving", progress) as report:
        both, residual, sweeps = kernels.iterate(graph, PERFECT, PERFECT, threads, report)
    values, positions = both[:, :, 0].copy(), int(graph.live.sum())
    del both
    about = {"format": FORMAT, "rules": stored_rules(rules)}
    figures = {"positions": positions, "residual": residual, "sweeps": sweeps}
    try:
        write_tensor_file(path, SOLUTION, about | figures, {"values": values})
    except OSError as error:
        warnings.warn(f"The solution is not cached. {error.strerror}", stacklevel=2)
    return Solution(rules, values, positions, residual, sweeps)


def _is_quick_to_solve(rules: Rules) -> bool:
    return rules.players == 2 and rules.marbles <= 2


# The solver builds on `players/`, so it adds its own player to the table of names.
NAMED["perfect"] = Named(functools.partial(solve, progress=True), _is_quick_to_solve)


@dataclasses.dataclass(frozen=True)
class Mistake:
    """A costly move. `marbles`, `player` and `roll` are the arguments of `Game.from_position`."""

    marbles: list[list[int]]
    player: int
    roll: int
    played: tuple[int, int] | None  # source and target; None for a uniformly random choice
    best: tuple[int, int]
    regret: float
    times_per_game: float
    cost_per_game: float


@dataclasses.dataclass(frozen=True)
class ExactResult(Reportable):
    """What `evaluate_exact` found. Rates are over games that either player is equally likely to begin.

    Attributes:
        player: The graded player's name.
        opponent: Its opponent's name.
        rules: The rules.
        win_rate: The player's true win rate against the opponent.
        best_reply_win_rate: The win rate of the best possible reply to the player.
        exploitability: How far that is above a half.
        mean_regret: The chance of winning that it gives up, for each decision that offers a choice.
        decisions_per_game: How many such decisions it has in a game.
        mistakes: The costliest mistakes. Each has `marbles`, `player` and `roll` for `Game.from_position`; the
            source and target of the move `played` and of the `best`; `regret`, `times_per_game` and `cost_per_game`.
        settings: The `settings` of the two players.
    """

    player: str
    opponent: str
    rules: Rules
    win_rate: float
    best_reply_win_rate: float
    exploitability: float
    mean_regret: float
    decisions_per_game: float
    mistakes: tuple[Mistake, ...]
    settings: tuple[dict[str, Any], ...]


def evaluate_exact(
    player: Any,
    opponent: Any = "perfect",
    rules: Rules | None = None,
    *,
    mistakes: int = 5,
    threads: int | None = None,
    progress: bool = False,
) -> ExactResult:
    """Exact figures for a player in a solved game, without sampling.

    Args:
        player: Anything that `load_player` takes, if it is "random" or its move depends on the position alone.
        opponent: Its opponent, of the same kind.
        rules: Two players with few marbles; by default those of `rules_for`.
        mistakes: How many of the costliest mistakes to list.
        threads: How many threads to use; by default one for each core.
        progress: Show a progress bar on stderr.

    Raises:
        InputError: The game cannot be solved, or a player's moves vary.
        PlayerError: A user's player failed or chose an illegal action.
    """
    rules = rules_for([player, opponent]) if rules is None else require_rules(rules)
    mistakes, threads = whole_number("mistakes", mistakes, 0, 10_000), thread_count(threads)
    _require_solvable(rules, _BYTES_TO_GRADE)
    solution, graph = solve(rules, threads=threads, progress=progress), kernels.graph_of(rules)
    graded, rival = load_player(player, rules), load_player(opponent, rules)
    with progress_bar("Grading", progress) as report:
        report(0.0, "asking about every position")
        policy, rival_policy = (_policy_of(each, graph, threads) for each in (graded, rival))
        report(0.3, "win rate")
        win_rate = _win_rate(graph, policy, rival_policy, threads)
        report(0.5, "best reply")
        reply = 1 - _win_rate(graph, policy, PERFECT, threads)
        report(0.7, "regret")
        visits = kernels.expected_visits(graph, policy, rival_policy)
        regret, count, worst = _regrets(solution, graph, policy, visits, mistakes)
    return ExactResult(
        player=graded.name,
        opponent=rival.name,
        rules=rules,
        win_rate=win_rate,
        best_reply_win_rate=reply,
        exploitability=max(0.0, reply - 0.5),
        mean_regret=regret / count if count else 0.0,
        decisions_per_game=count,
        mistakes=worst,
        settings=(graded.settings, rival.settings),
    )


def exact_win_rate(
    player: Any, opponent: Any = "perfect", rules: Rules | None = None, *, threads: int | None = None
) -> float:
    """The `win_rate` of `evaluate_exact` alone, in about a third of its time.

    Args:
        player: As in `evaluate_exact`.
        opponent: As in `evaluate_exact`.
        rules: As in `evaluate_exact`.
        threads: As in `evaluate_exact`.

    Raises:
        InputError: The game cannot be solved, or a player's moves vary.
        PlayerError: A user's player failed or chose an illegal action.
    """
    rules = rules_for([player, opponent]) if rules is None else require_rules(rules)
    _require_solvable(rules, _BYTES_TO_GRADE)
    graph, threads = kernels.graph_of(rules), thread_count(threads)
    policy, rival_policy = (_policy_of(load_player(each, rules), graph, threads) for each in (player, opponent))
    return _win_rate(graph, policy, rival_policy, threads)


def cache_path(rules: Rules) -> Path:
    import platformdirs  # here, so that an environment's start-up does not pay for it

    folder = os.environ.get("AGGRAVATION_CACHE") or platformdirs.user_cache_dir("aggravation-env")
    key = hashlib.sha256(json.dumps(stored_rules(rules), sort_keys=True).encode()).hexdigest()[:16]
    return user_path(folder) / f"solution-v{FORMAT}-{key}.safetensors"


def read_solution(path: Path, rules: Rules) -> Solution | None:
    """The solution in a cache file. None if the file is missing, damaged, or for other rules."""
    try:
        about, tensors, intact = read_tensor_file(path, SOLUTION)
        if intact and about["format"] == FORMAT and Rules(**about["rules"]) == rules:
            return Solution(rules, tensors["values"], about["positions"], about["residual"], about["sweeps"])
    except (OSError, InputError, LookupError, TypeError):
        pass
    return None


def _require_solvable(rules: Rules, bytes_per_pair: int) -> None:
    if rules.players != 2:
        raise InputError(
            f"Only two players can be solved, not {rules.players}: with more, a player can decide which rival "
            "wins, so a position has no single value. Use --players 2 --marbles 2."
        )
    pairs, available = set_count(rules) ** 2, _available_memory()
    if pairs * bytes_per_pair > available:
        raise InputError(
            f"{rules!r} is too large: {pairs:,} positions need {pairs * bytes_per_pair / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:.1f} GB is free. Use fewer marbles: --marbles 2 or 1."
        )


def _available_memory() -> int:
    import psutil  # here, so that an environment's start-up does not pay for it

    available = psutil.virtual_memory().available
    try:  # a container's limit is not in the machine's figures
        with open("/sys/fs/cgroup/memory.max") as limit:
            return min(available, int(limit.read()))
    except (OSError, ValueError):
        return available


def _win_rate(graph: Graph, policy: Policy, rival_policy: Policy, threads: int) -> float:
    """The win rate of `policy` from the opening, where either side is equally likely to begin."""
    return float(kernels.iterate(graph, policy, rival_policy, threads)[0][0, 0].mean())


def _policy_of(player: LoadedPlayer, graph: Graph, threads: int) -> Policy:
    """Ask a player for its move in every position that offers a choice."""
    if isinstance(player, LoadedPool):
        raise InputError(f"{player.name} is several players, and exact figures are for one. Name one of them.")
    player._require_no_coalition()
    if player._script == RANDOM:
        return Policy(UNIFORM)
    varies = InputError(
        f"{player.name} does not always make the same move in the same position, so it has no exact figures. Turn its "
        "sampling off, or estimate its figures from games or with grade."
    )
    if not player.deterministic:
        raise varies
    listed = np.zeros((*graph.live.shape, 6), np.int8)

    def actions_in(games: np.ndarray) -> np.ndarray:
        return player._act(States._around(player.rules, games))

    def ask(pairs: slice) -> None:
        for games, where in kernels.decisions(graph, range(pairs.start, pairs.stop)):
            stop_if_unwanted()
            listed.ravel()[where] = actions = actions_in(games)
            swapped = kernels.with_players_swapped(games[::_SPOT_CHECK])
            if (actions_in(swapped) != actions[::_SPOT_CHECK]).any():
                raise varies

    in_slices(ask, graph.live.size, threads if player.thread_safe else 1)
    return Policy(LISTED, listed)


def _regrets_of_random(solution: Solution, states: States) -> np.ndarray:
    """The chance of winning that player 0, the mover in all `states`, gives up by a uniform choice."""
    found = solution.successor_values(states)
    values = found.values[:, 0].astype(np.float64)
    return values[found.best] - np.bincount(found.parent, values) / np.bincount(found.parent)


def _regrets(
    solution: Solution, graph: Graph, policy: Policy, visits: np.ndarray, keep: int
) -> tuple[float, float, tuple[Mistake, ...]]:
    """A game's expected regret and number of decisions, and the costliest mistakes."""
    total = count = 0.0
    worst: list[Mistake] = []
    for games, where in kernels.decisions(graph, range(graph.live.size)):
        actions = policy.actions.ravel()[where] if policy.mode == LISTED else None
        states, times = States._around(solution.rules, games), visits.ravel()[where // 6] / 6
        regrets = _regrets_of_random(solution, states) if actions is None else solution.regrets(states, actions)
        costs = regrets * times
        total, count = total + costs.sum(), count + times.sum()
        notable = np.flatnonzero(costs > (worst[-1].cost_per_game if worst and len(worst) == keep else 1e-12))
        for row in notable[np.argsort(-costs[notable], kind="stable")[:keep]]:
            game = Game._from_record(solution.rules, games[row])
            played = None if actions is None else _ends(game._move(int(actions[row])))
            figures = float(regrets[row]), float(times[row]), float(costs[row])
            worst.append(Mistake(game.marbles, game.player, game.roll, played, _ends(solution.choose(game)), *figures))
        worst = sorted(worst, key=lambda mistake: -mistake.cost_per_game)[:keep]
    return float(total), float(count), tuple(worst)


def _ends(move: Move) -> tuple[int, int]:
    return move.source, move.target
