"""Judge a run's checkpoints. Validation, the playoff and the report each have dice of their own."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from aggravation_env import Rolls, ValuePlayer, make_player
from aggravation_env.common.checkpoint import Checkpoint

from ..evaluation.lineup import lineup_of
from ..evaluation.luck import require_values
from ..evaluation.matches import evaluate, run_match
from ..evaluation.results import MatchResult
from ..evaluation.scoring import Match, chunks
from ..seeds import Purpose, derive_seed
from ..workers import Threads
from .job import Job
from .run_state import Metrics


class Judge:
    def __init__(self, job: Job, name: str) -> None:
        self._job, self._config, self._settings, self._name = job, job.config, job.config.evaluation, name
        self._values = require_values(job.players.perfect or make_player("race", job.config.rules))

    def _match(self, checkpoint: Checkpoint, purpose: Purpose) -> Match:
        player = self._job.player(checkpoint, self._name)
        lineup = lineup_of(player, self._job.players.validation, self._config.rules)
        return Match(lineup, derive_seed(self._config.seed, purpose), self._values)

    def _play(self, match: Match, games: int) -> MatchResult:
        return run_match(match, games, self._config.seed, Threads(self._config.threads))

    def validate(self, checkpoint: Checkpoint) -> Metrics:
        """The luck-adjusted win rate. Every checkpoint gets the same dice."""
        match = self._match(checkpoint, Purpose.VALIDATION)
        result = self._play(match, self._settings.games)
        assert result.adjusted_interval is not None
        low, high = result.adjusted_interval
        metrics = {"games": result.games, "win_rate": result.adjusted_win_rate, "low": low, "high": high}
        if self._settings.regret:
            metrics["regret"] = _mean_regret(match, self._values, self._settings.games)
        return metrics

    def play_off(self, finalists: Collection[Checkpoint]) -> Checkpoint:
        """The best of the checkpoints that did best in validation, by a longer match."""
        games = self._settings.playoff_games or self._settings.final_games

        def win_rate(finalist: Checkpoint) -> float:
            return self._play(self._match(finalist, Purpose.PLAYOFF), games).adjusted_win_rate or 0

        return max(finalists, key=win_rate) if len(finalists) > 1 else next(iter(finalists))

    def report(self, checkpoint: Checkpoint) -> list[dict[str, Any]]:
        """Each row is what `evaluate` gives for its seed, which is small enough for any reader of JSON."""
        player, seed = self._job.player(checkpoint, self._name), derive_seed(self._config.seed, Purpose.REPORT) % 2**48
        options = {"luck": self._job.players.perfect or "auto", "threads": self._config.threads}
        return [
            evaluate(player, opponent, games=self._settings.final_games, seed=seed, **options).to_dict()  # type: ignore[arg-type]
            for opponent in self._job.players.report
        ]


def _mean_regret(match: Match, exact: ValuePlayer, games: int) -> float:
    """The exact regret of each decision that the player makes in some games, averaged."""
    sums = np.zeros(2)

    def watch(rolls: Rolls) -> None:
        own = (rolls.states.player == rolls.seat) & (rolls.states.action_masks().sum(axis=1) > 1)
        sums[:] += exact.regrets(rolls.states[own], rolls.actions[own]).sum(), own.sum()

    for numbers in chunks(games):
        match.play(numbers, watch)
    return float(sums[0] / max(sums[1], 1))
