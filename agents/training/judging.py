"""Judge a run's checkpoints. Validation, the playoff and the report each have dice of their own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from aggravation_env import LoadedPlayer, Rolls, Solution, ValuePlayer, load_player, make_player
from aggravation_env.common.checkpoint import Checkpoint, load_checkpoint

from ..evaluation.lineup import lineup_of
from ..evaluation.luck import require_values
from ..evaluation.matches import run_match
from ..evaluation.results import MatchResult
from ..evaluation.scoring import Match, chunks
from ..seeds import Purpose, derive_seed
from ..workers import Threads
from .config import Config
from .run_folder import Metrics, RunFolder

PERFECT = "perfect"
_FINALISTS = 3


class Judge:
    def __init__(self, config: Config, players: Mapping[str, LoadedPlayer], name: str) -> None:
        self._config, self._settings, self._players, self._name = config, config.evaluation, players, name
        solution = players.get(PERFECT)
        self._values = solution if isinstance(solution, Solution) else require_values(make_player("race", config.rules))

    def _match(self, checkpoint: Checkpoint, opponent: str, purpose: Purpose) -> Match:
        player = load_player(checkpoint, name=self._name)
        lineup = lineup_of(player, self._players[opponent], self._config.rules)
        return Match(lineup, derive_seed(self._config.seed, purpose), self._values)

    def _play(self, checkpoint: Checkpoint, opponent: str, games: int, purpose: Purpose) -> MatchResult:
        match = self._match(checkpoint, opponent, purpose)
        return run_match(match, games, self._config.seed, Threads(self._config.threads))

    def validate(self, checkpoint: Checkpoint) -> Metrics:
        """The luck-adjusted win rate. Every checkpoint gets the same dice."""
        result = self._play(checkpoint, self._settings.opponent, self._settings.games, Purpose.VALIDATION)
        low, high = result.adjusted_interval or result.interval
        metrics = {"games": result.games, "win_rate": result.adjusted_win_rate, "low": low, "high": high}
        if self._settings.regret:
            match = self._match(checkpoint, self._settings.opponent, Purpose.VALIDATION)
            metrics["regret"] = _mean_regret(match, self._values, self._settings.games)
        return metrics

    def play_off(self, folder: RunFolder, history: list[Metrics]) -> Checkpoint:
        """The best of the checkpoints that did best in validation, by a longer match."""
        ranked = sorted(history, key=lambda row: (row["win_rate"], row["steps"]), reverse=True)
        finalists = [load_checkpoint(folder.checkpoint_at(row["steps"])) for row in ranked[:_FINALISTS]]
        opponent, games = self._settings.opponent, self._settings.final_games
        return max(
            finalists,
            key=lambda entry: self._play(entry, opponent, games, Purpose.PLAYOFF).adjusted_win_rate or 0,
        )

    def report(self, checkpoint: Checkpoint) -> list[dict[str, Any]]:
        games = self._settings.final_games
        return [self._play(checkpoint, opponent, games, Purpose.REPORT).to_dict() for opponent in self._settings.report]


def _mean_regret(match: Match, exact: ValuePlayer, games: int) -> float:
    """The exact regret of each decision that the player makes in some games, averaged."""
    sums = np.zeros(2)

    def watch(rolls: Rolls) -> None:
        own = (rolls.states.player == rolls.seat) & (rolls.states.action_masks().sum(axis=1) > 1)
        sums[:] += exact.regrets(rolls.states[own], rolls.actions[own]).sum(), own.sum()

    for numbers in chunks(games):
        match.play(numbers, watch)
    return float(sums[0] / max(sums[1], 1))
