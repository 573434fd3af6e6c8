"""Judge a run's checkpoints. Validation, the playoff and the report each have dice of their own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from aggravation_env.lookahead import Estimator
from aggravation_env.networks.checkpoint import Checkpoint, load_checkpoint
from aggravation_env.players.base import BatchPlayer

from ..evaluation.games import Table
from ..evaluation.matches import run_match, seat_players
from ..evaluation.race import RaceEstimate
from ..evaluation.results import MatchResult
from ..evaluation.scoring import Match, stretches
from ..players.loading import PERFECT, player_of
from ..seeds import Use, derive_seed
from ..solver.grading import regrets_of
from ..solver.solution import Solution
from ..workers import Threads
from .config import Config
from .run_folder import Metrics, RunFolder

_FINALISTS = 3


class Judge:
    def __init__(self, config: Config, players: Mapping[str, BatchPlayer], name: str) -> None:
        self._config, self._settings, self._players, self._name = config, config.evaluation, players, name
        solution = players.get(PERFECT)
        self._estimator = solution._estimator if isinstance(solution, Solution) else RaceEstimate(config.rules)

    def _table(self, checkpoint: Checkpoint, opponent: str) -> Table:
        rules = self._config.rules
        return seat_players(player_of(checkpoint, self._name, rules), self._players[opponent], rules)

    def _play(self, checkpoint: Checkpoint, opponent: str, games: int, use: Use) -> MatchResult:
        match = Match(self._table(checkpoint, opponent), derive_seed(self._config.seed, use), self._estimator)
        return run_match(match, games, self._config.seed, Threads(self._config.threads))

    def validate(self, checkpoint: Checkpoint) -> Metrics:
        """The luck-adjusted win rate. Every checkpoint gets the same dice."""
        result = self._play(checkpoint, self._settings.opponent, self._settings.games, Use.VALIDATION)
        low, high = result.adjusted_interval or result.interval
        metrics = {"games": result.games, "win_rate": result.adjusted_win_rate, "low": low, "high": high}
        if self._settings.regret:
            table = self._table(checkpoint, self._settings.opponent)
            seed = derive_seed(self._config.seed, Use.VALIDATION)
            metrics["regret"] = _mean_regret(table, self._estimator, seed, self._settings.games)
        return metrics

    def play_off(self, folder: RunFolder, history: list[Metrics]) -> Checkpoint:
        """The best of the checkpoints that did best in validation, by a longer match."""
        ranked = sorted(history, key=lambda row: (row["win_rate"], row["steps"]), reverse=True)
        finalists = [load_checkpoint(folder.checkpoint_at(row["steps"])) for row in ranked[:_FINALISTS]]
        opponent, games = self._settings.opponent, self._settings.final_games
        return max(
            finalists,
            key=lambda entry: self._play(entry, opponent, games, Use.PLAYOFF).adjusted_win_rate or 0,
        )

    def report(self, checkpoint: Checkpoint) -> list[dict[str, Any]]:
        games = self._settings.final_games
        return [self._play(checkpoint, opponent, games, Use.REPORT).to_dict() for opponent in self._settings.report]


def _mean_regret(table: Table, exact: Estimator, seed: int, games: int) -> float:
    """The exact regret of each decision that the player makes in some games, averaged."""
    sums = np.zeros(2)

    def watch(trace: np.ndarray, _rows: np.ndarray) -> None:
        own = trace[(trace["player"] == trace["seat"]) & (np.bitwise_count(trace["legal"]) > 1)]
        sums[:] += regrets_of(exact, own, own["chosen"]).sum(), len(own)

    for numbers in stretches(games):
        table.play(table.deal(seed, numbers), watch)
    return float(sums[0] / max(sums[1], 1))
