"""Grade a player against perfect play, with no sampling."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from aggravation_env.checks import whole_number
from aggravation_env.engine.threads import in_slices, thread_count
from aggravation_env.game import Game, Move
from aggravation_env.lookahead import Estimator, options_in
from aggravation_env.players.base import BatchPlayer
from aggravation_env.players.scripted import RANDOM
from aggravation_env.rules import Rules, require_rules

from ..evaluation.results import Reportable, settings_of
from ..players.loading import PlayerSpec, load_player, rules_for
from ..progress import progress_bar
from .graph import BYTES_TO_GRADE, Graph, decisions, graph_of, require_solvable
from .iteration import LISTED, NO_TABLE, PERFECT, UNIFORM, Policy, iterate
from .solution import Solution, solve
from .visits import expected_visits


@dataclasses.dataclass(frozen=True)
class Mistake:
    """`marbles`, `player` and `roll` are the arguments of `Game.from_position`."""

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
    """Rates are over games that either player is equally likely to begin."""

    player: str
    opponent: str
    rules: Rules
    win_rate: float
    best_reply_win_rate: float
    exploitability: float  # how far the best reply's rate is above a half
    mean_regret: float  # chance of winning given up, for each decision that offers a choice
    decisions_per_game: float
    mistakes: tuple[Mistake, ...]
    settings: tuple[dict[str, Any], ...]


def evaluate_exact(
    player: PlayerSpec,
    opponent: PlayerSpec = "perfect",
    rules: Rules | None = None,
    *,
    mistakes: int = 5,
    threads: int | None = None,
    progress: bool = False,
) -> ExactResult:
    """Exact figures for a player whose choice depends on the position alone, in games against `opponent`."""
    rules = rules_for([player, opponent]) if rules is None else require_rules(rules)
    mistakes, threads = whole_number("mistakes", mistakes, 0, 10_000), thread_count(threads)
    require_solvable(rules, BYTES_TO_GRADE)
    solution, graph = solve(rules, threads=threads, progress=progress), graph_of(rules)
    graded, rival = load_player(player, rules), load_player(opponent, rules)
    with progress_bar("Grading", progress) as report:
        report(0.0, "asking about every position")
        policy, rival_policy = (_policy_of(each, graph, threads) for each in (graded, rival))
        report(0.3, "win rate")
        win_rate = float(iterate(graph, policy, rival_policy, threads)[0][0, 0].mean())
        report(0.5, "best reply")
        reply = 1 - float(iterate(graph, policy, PERFECT, threads)[0][0, 0].mean())
        report(0.7, "regret")
        visits = expected_visits(graph, policy, rival_policy)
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
        settings=(settings_of(graded), settings_of(rival)),
    )


def _policy_of(player: BatchPlayer, graph: Graph, threads: int) -> Policy:
    if player._code == RANDOM:
        return UNIFORM, NO_TABLE
    listed = np.zeros((*graph.live.shape, 6), np.int8)

    def ask(pairs: slice) -> None:
        for games, where in decisions(graph, range(pairs.start, pairs.stop)):
            listed.ravel()[where] = actions = player._act(games)
            swapped = games[::97].copy()
            swapped["marbles"][:, :2] = swapped["marbles"][:, 1::-1].copy()
            swapped["player"] = swapped["owner"] = swapped["key"] = 1
            if not player._deterministic or (player._act(swapped) != actions[::97]).any():
                raise ValueError(
                    f"{player.name} does not always make the same move in the same position, so it has no "
                    "exact figures. Turn its sampling off, or evaluate it without --exact."
                )

    in_slices(ask, graph.live.size, threads if player._thread_safe else 1)
    return LISTED, listed


def regrets_of(estimator: Estimator, games: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
    """The chance of winning that each game's mover gives up by its action, or by a uniform choice."""
    options = options_in(estimator, games)
    sizes = np.diff(options.starts)
    sides = np.repeat(games["player"] % estimator.rules.sides, sizes)
    values = options.values[np.arange(len(sides)), sides].astype(np.float64)
    if actions is None:
        return values[options.best] - np.add.reduceat(values, options.starts[:-1]) / sizes
    return values[options.best] - values[options.child_of(actions)]


def _regrets(
    solution: Solution, graph: Graph, policy: Policy, visits: np.ndarray, keep: int
) -> tuple[float, float, tuple[Mistake, ...]]:
    """A game's expected regret and number of decisions, and the costliest mistakes."""
    total = count = 0.0
    worst: list[tuple[float, float, float, Game, int | None]] = []
    for games, where in decisions(graph, range(graph.live.size)):
        actions = policy[1].ravel()[where] if policy[0] == LISTED else None
        regrets, times = regrets_of(solution._estimator, games, actions), visits.ravel()[where // 6] / 6
        costs = regrets * times
        total, count = total + costs.sum(), count + times.sum()
        notable = np.flatnonzero(costs > (worst[-1][0] if worst and len(worst) == keep else 1e-12))
        for row in notable[np.argsort(-costs[notable], kind="stable")[:keep]]:
            game = Game._from_state(solution.rules, games[row])
            worst.append((costs[row], regrets[row], times[row], game, None if actions is None else int(actions[row])))
        worst = sorted(worst, key=lambda entry: -entry[0])[:keep]
    found = tuple(
        Mistake(
            game.marbles,
            game.player,
            game.roll,
            None if action is None else _ends(game._move(action)),
            _ends(solution.choose(game)),
            float(regret),
            float(times),
            float(cost),
        )
        for cost, regret, times, game, action in worst
    )
    return float(total), float(count), found


def _ends(move: Move) -> tuple[int, int]:
    return move.source, move.target
