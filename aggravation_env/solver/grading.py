"""Grade a player against perfect play, with no sampling."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from ..common.checks import InputError, whole_number
from ..common.progress import progress_bar
from ..common.reportable import Reportable
from ..common.threads import in_slices, stop_if_unwanted, thread_count
from ..engine.scripted import RANDOM
from ..engine.solver.graph import Graph, decisions, graph_of, with_players_swapped
from ..engine.solver.iteration import LISTED, NO_TABLE, PERFECT, UNIFORM, Policy, iterate
from ..engine.solver.visits import expected_visits
from ..game import Game, Move
from ..players.base import LoadedPlayer
from ..players.loading import load_player, rules_for
from ..players.pools import LoadedPool
from ..rules import Rules, require_rules
from ..states import States
from .limits import BYTES_TO_GRADE, require_solvable
from .solution import Solution, solve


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
    require_solvable(rules, BYTES_TO_GRADE)
    solution, graph = solve(rules, threads=threads, progress=progress), graph_of(rules)
    graded, rival = load_player(player, rules), load_player(opponent, rules)
    with progress_bar("Grading", progress) as report:
        report(0.0, "asking about every position")
        policy, rival_policy = (_policy_of(each, graph, threads) for each in (graded, rival))
        report(0.3, "win rate")
        win_rate = _win_rate(graph, policy, rival_policy, threads)
        report(0.5, "best reply")
        reply = 1 - _win_rate(graph, policy, PERFECT, threads)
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
    require_solvable(rules, BYTES_TO_GRADE)
    graph, threads = graph_of(rules), thread_count(threads)
    policy, rival_policy = (_policy_of(load_player(each, rules), graph, threads) for each in (player, opponent))
    return _win_rate(graph, policy, rival_policy, threads)


def _win_rate(graph: Graph, policy: Policy, rival_policy: Policy, threads: int) -> float:
    """From the opening, where either is equally likely to begin."""
    return float(iterate(graph, policy, rival_policy, threads)[0][0, 0].mean())


def _policy_of(player: LoadedPlayer, graph: Graph, threads: int) -> Policy:
    if isinstance(player, LoadedPool):
        raise InputError(f"{player.name} is several players, and exact figures are for one. Name one of them.")
    if player._script == RANDOM:
        return UNIFORM, NO_TABLE
    listed = np.zeros((*graph.live.shape, 6), np.int8)

    def actions_in(games: np.ndarray) -> np.ndarray:
        return player._act(States._around(player.rules, games))

    def ask(pairs: slice) -> None:
        for games, where in decisions(graph, range(pairs.start, pairs.stop)):
            stop_if_unwanted()
            listed.ravel()[where] = actions = actions_in(games)
            if not player.deterministic or (actions_in(with_players_swapped(games[::97])) != actions[::97]).any():
                raise InputError(
                    f"{player.name} does not always make the same move in the same position, so it has no "
                    "exact figures. Turn its sampling off, or estimate its figures from games."
                )

    in_slices(ask, graph.live.size, threads if player.thread_safe else 1)
    return LISTED, listed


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
    worst: list[tuple[float, float, float, Game, int | None]] = []
    for games, where in decisions(graph, range(graph.live.size)):
        actions = policy[1].ravel()[where] if policy[0] == LISTED else None
        states, times = States._around(solution.rules, games), visits.ravel()[where // 6] / 6
        regrets = _regrets_of_random(solution, states) if actions is None else solution.regrets(states, actions)
        costs = regrets * times
        total, count = total + costs.sum(), count + times.sum()
        notable = np.flatnonzero(costs > (worst[-1][0] if worst and len(worst) == keep else 1e-12))
        for row in notable[np.argsort(-costs[notable], kind="stable")[:keep]]:
            game = Game._from_record(solution.rules, games[row])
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
