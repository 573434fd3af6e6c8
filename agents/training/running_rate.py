"""The running win rate: the share of the latest games that the network has won."""

from __future__ import annotations

import collections

import numpy as np

from aggravation_env import AggravationVectorEnv, LoadedPlayer, fill_seats

from ..evaluation.statistics import Sums, rate_interval
from ..seeds import Purpose, derive_seed
from .algorithm import Update
from .job import Job
from .learner import Learner, Place
from .run_state import Metrics

_ENOUGH_GAMES = 1000
_OLDEST = 0.05  # of the run's steps; older games no longer say how the network plays
_SIDE_GAMES, _STEPS_FOR_EACH_SIDE_MOVE = 128, 16


class RunningRate:
    def __init__(self, job: Job, learner: Learner) -> None:
        self._job, self._learner = job, learner
        self._results = collections.deque[tuple[int, int, int]]()  # steps, wins and games
        self._side_games: _SideGames | None = None

    def add(self, update: Update) -> None:
        won, steps = update.won, self._learner.steps
        if won is None:
            self._side_games = self._side_games or _SideGames(self._job, steps)
            won = self._side_games.play(self._learner.algorithm.player(), update.steps / _STEPS_FOR_EACH_SIDE_MOVE)
        if len(won):
            self._results.append((steps, int(np.count_nonzero(won)), len(won)))
        games, oldest = self._totals()[1], steps - _OLDEST * self._job.config.steps
        while len(self._results) > 1 and (games - self._results[0][2] >= _ENOUGH_GAMES or self._results[0][0] < oldest):
            games -= self._results.popleft()[2]

    def _totals(self) -> tuple[int, int]:
        return sum(wins for _, wins, _ in self._results), sum(games for _, _, games in self._results)

    def metrics(self) -> Metrics:
        wins, games = self._totals()
        return {"running_win_rate": wins / games, "running_games": games} if games else {}

    def text(self) -> str:
        (wins, games), sums = self._totals(), Sums()
        if not games:
            return "no game has ended yet"
        sums.add(np.array([1, 0]), np.ones(2), np.array([wins, games - wins]))
        low, high = rate_interval(sums)
        which = f"against {self._job.players.validation.name}" if self._side_games else "in training"
        return f"won {wins / games:.0%} ({100 * low:.0f}-{100 * high:.0f}) of {games:,} {which}"


class _SideGames:
    """Self-play has no win rate of its own, so the network also plays a few games against the evaluation's opponent."""

    def __init__(self, job: Job, steps: int) -> None:
        rules, self._partner, self._moves_due = job.config.rules, Place(), 0.0
        seats = fill_seats(job.players.validation, rules, partner=self._partner)
        self._env = AggravationVectorEnv(
            _SIDE_GAMES, seats, autoreset_mode="same_step", rules=rules, observation="holes", skip_forced=True
        )
        self._seed: int | None = derive_seed(job.config.seed, Purpose.RUNNING_RATE, steps)

    def play(self, player: LoadedPlayer, moves: float) -> list[bool]:
        self._partner.player, won = player, list[bool]()
        if self._seed is not None:
            self._env.reset(seed=self._seed)
            self._seed = None
        rounds, self._moves_due = divmod(self._moves_due + moves, _SIDE_GAMES)
        for _ in range(int(rounds)):
            *_, ended, _, info = self._env.step(player.act(self._env.states))
            won += info["final_info"]["is_success"][ended].tolist() if ended.any() else []
        return won
