"""Judge a run's checkpoints. Validation, the playoff and the report each have dice of their own.

The running win rate: the share of the latest games that the network has won.

The training loop.
"""

from __future__ import annotations

import collections
import contextlib
import json
import os
import shlex
import signal
import statistics
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import AggravationVectorEnv, LoadedPlayer, Rolls, ValuePlayer, fill_seats, make_player
from aggravation_env.formats.checkpoint import Checkpoint
from aggravation_env.formats.runs import BEST, LATEST, REPORT
from aggravation_env.util.reporting import Report, progress_bar

from ..evaluation.matches import evaluate, run_match
from ..evaluation.results import MatchResult
from ..evaluation.scoring import Match, chunks, lineup_of, require_values
from ..evaluation.statistics import Sums, rate_interval
from ..interrupts import SECONDS_TO_FINISH, Stopped, noting_signals, saving
from ..seeds import Purpose, derive_seed
from ..workers import Threads
from .algorithm import Update
from .job import Job
from .learner import Learner, Place
from .results import Progress, Run
from .run_folder import Metrics, RunFolder, RunLogs, RunState, write_json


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


Callback = Callable[[Progress], Any]

LOGGED_UPDATES = 500  # at most, in one run
_SECONDS_BETWEEN_SAVES = 60
_SECONDS_BETWEEN_CURVES = 20


class Trainer:
    """One start of a run, in a folder that is already claimed. `name` is the folder as its user knows it."""

    def __init__(self, job: Job, learner: Learner, state: RunState, path: Path, name: Path) -> None:
        self._job, self._config, self._learner, self._state = job, job.config, learner, state
        self._folder, self._name = RunFolder(path), name
        self._judge, self._rate = Judge(job, str(name)), RunningRate(job, learner)
        self._saved = self._drawn = time.monotonic()
        self._saved_steps, self._seconds_to_save, self._seconds_to_update = learner.steps, 0.0, 0.0
        self._began = self._saved - state.seconds
        self._unlogged: list[tuple[int, float, Metrics]] = []  # the steps, seconds and metrics of each update

    def run(self, callback: Callback | None, shown: bool) -> Run:
        self._folder.begin(self._config)
        self._logs = RunLogs(self._folder.path, self._state, self._learner.steps)
        with contextlib.closing(self._logs):
            if self._learner.steps < self._config.steps:
                with self._logs.writing(self._folder.path / REPORT):
                    self._folder.set_report_aside()
            if self._state.history:
                self._publish()
            try:
                with noting_signals() as caught, progress_bar("Training", shown) as show:
                    finished = self._learn(callback, caught, show)
            except KeyboardInterrupt:
                raise self._stopped([*caught, signal.SIGINT][0]) from None
            except BaseException:
                self._draw_curve()
                raise
            self._draw_curve()
        with progress_bar("Choosing the best checkpoint", shown and finished):
            report = self._finish() if finished else None
        return Run(self._name, self._learner.steps, self._state, self._job, report)

    def _learn(self, callback: Callback | None, caught: list[int], show: Report) -> bool:
        """Train to the last step. Returns False if the callback ended the run."""
        learner, steps, history = self._learner, self._config.steps, self._state.history
        while True:
            self._renew_pool_if_due()
            if not history or self._has_passed(history[-1]["steps"], self._config.evaluation.checkpoints):
                checkpoint = self._take_checkpoint()
                with contextlib.chdir(os.curdir):  # the run's path may be relative, so undo any change of folder
                    answer = callback(Progress(self._name, self._state, self._job, checkpoint)) if callback else None
                if (answer is False or answer is np.False_) and not caught:
                    return False
            if caught or self._is_time_to_save():
                self._save()
            if caught:
                raise KeyboardInterrupt
            if learner.steps >= steps:
                return True
            before, began = learner.steps, time.perf_counter()
            update = learner.iterate()
            self._seconds_to_update = time.perf_counter() - began
            self._unlogged.append((update.steps, self._seconds_to_update, dict(update.metrics)))
            self._rate.add(update)
            if self._has_passed(before, LOGGED_UPDATES):
                self._log_updates()
                show(min(1.0, learner.steps / steps), f"{learner.steps / 1e6:.2f}M steps, {self._rate.text()}")

    def _renew_pool_if_due(self) -> None:
        config, last = self._config, self._state.renewed_at
        if config.plays_itself and (last is None or self._has_passed(last, config.learning.pool_renewals)):
            self._learner.renew_pool()
            self._state.renewed_at = self._learner.steps

    def _stopped(self, signal_number: int) -> Stopped:
        """The curve is left as it is, since drawing it can take longer than Ctrl-C may."""
        command = f"aggravation train --resume {shlex.quote(str(self._name))}"
        return Stopped(f"Saved at {self._saved_steps:,} steps. Go on with: {command}", signal_number)

    def _is_time_to_save(self) -> bool:
        """Ctrl-C does not wait for a slow update. Such a run is saved as often as a twentieth of its time allows."""
        is_slow = self._seconds_to_update > SECONDS_TO_FINISH / 2
        return time.monotonic() - self._saved > (20 * self._seconds_to_save if is_slow else _SECONDS_BETWEEN_SAVES)

    def _has_passed(self, earlier: int, marks: int) -> bool:
        """Whether training has passed one of some even `marks` since it was at `earlier` steps."""
        total = self._config.steps
        return min(self._learner.steps, total) * marks // total > min(earlier, total) * marks // total

    def _log_updates(self) -> None:
        """One row for the updates since the last, with the mean of each of their metrics."""
        if not self._unlogged:
            return
        (steps, seconds, metrics), self._unlogged = zip(*self._unlogged, strict=True), []
        names = dict.fromkeys(name for one in metrics for name in one)
        means = {name: statistics.fmean(one[name] for one in metrics if name in one) for name in names}
        own = {"steps_per_second": round(sum(steps) / sum(seconds)), **self._rate.metrics(), "time": time.time()}
        self._state.updates.append({"steps": 0} | means | own | {"steps": self._learner.steps})
        self._logs.add_update(self._state.updates[-1])

    def _take_checkpoint(self) -> Checkpoint:
        state, checkpoint = self._state, self._learner.checkpoint()
        checkpoint.save(self._folder.checkpoint_at(checkpoint.steps))
        self._log_updates()
        losses = [row["loss"] for row in state.updates if row["steps"] > state.history[-1]["steps"]]
        try:
            row = {"steps": checkpoint.steps, **self._judge.validate(checkpoint)}
        except KeyboardInterrupt:
            if state.history:  # when the run goes on, it takes this checkpoint again
                self._save()
            raise
        row |= {"loss": statistics.fmean(losses) if losses else None}
        state.history.append(row | {"seconds": round(time.monotonic() - self._began, 1), "time": round(time.time())})
        state.offer(checkpoint)
        self._logs.add_checkpoint(state.history[-1])
        self._save()
        if time.monotonic() - self._drawn > _SECONDS_BETWEEN_CURVES:
            self._draw_curve()
        return checkpoint

    def _save(self) -> None:
        with saving:
            self._logs.flush()
            self._saved = time.monotonic()
            self._state.seconds = self._saved - self._began
            self._save_latest()
            self._saved_steps = self._learner.steps
            self._publish()
        self._seconds_to_save = time.monotonic() - self._saved

    def _save_latest(self) -> None:
        latest = self._state.stored_in(self._learner.checkpoint(), self._learner.state(), self._job.players.stored())
        latest.save(self._folder.path / LATEST)

    def _publish(self) -> None:
        """Write what follows from `latest`."""
        if self._state.finalists:
            with self._logs.writing(self._folder.path / BEST):
                self._folder.mark_best(self._state.best)
        self._logs.write_tables()

    def _draw_curve(self) -> None:
        if self._state.history:
            self._logs.draw_curve(self._job.players.validation.name, 1 / self._config.rules.sides)
            self._drawn = time.monotonic()

    def _finish(self) -> dict[str, Any]:
        state, steps = self._state, self._learner.steps
        if not state.is_decided_at(steps):
            state.decide(self._judge.play_off(state.finalists.values()))
            self._save_latest()
        self._folder.mark_best(state.best)
        report = self._folder.report()
        if not report or (report["steps"], report["best_steps"]) != (steps, state.best.steps):
            report = {"run": str(self._name), "steps": steps, "best_steps": state.best.steps}
            report |= {"seconds": round(state.seconds, 1), "results": self._judge.report(state.best)}
            with self._logs.writing(self._folder.path / REPORT):
                write_json(self._folder.path / REPORT, report)
        return json.loads(json.dumps({**report, "run": str(self._name)}))  # the same, whether it was read or made
