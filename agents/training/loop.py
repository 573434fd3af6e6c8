"""The training loop, and the matches that judge its checkpoints."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import statistics
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import Rolls, ValuePlayer, make_player
from aggravation_env.formats.checkpoint import Checkpoint
from aggravation_env.formats.runs import BEST, LATEST, REPORT
from aggravation_env.util.reporting import Report, progress_bar

from ..evaluation.matches import evaluate, results_of
from ..evaluation.results import MatchResult
from ..evaluation.scoring import Match, chunks, lineup_of, require_values
from ..interrupts import Stopped, saving
from ..seeds import Purpose, derive_seed
from .job import Job
from .learner import Learner
from .logs import RunLogs, RunningRate
from .results import Progress, Run
from .resuming import Saved, claimed_as_found
from .run_folder import Metrics, RunFolder, RunState, write_json

Callback = Callable[[Progress], Any]

LOGGED_UPDATES = 500  # at most, in one run
_SECONDS_BETWEEN_SAVES = 60
_SECONDS_BETWEEN_CURVES = 20
_SLOW_UPDATE = 0.4  # seconds; a command's deadline after Ctrl-C may cut off a longer one


class Trainer:
    """One start of a run in the folder `path`, which held `saved`. `name` is the folder as its user knows it."""

    def __init__(self, learner: Learner, path: Path, saved: Saved | None, name: Path | None = None) -> None:
        self._learner, self._job, self._config = learner, learner.job, learner.config
        self._folder, self._name, self._found = RunFolder(path), name or path, saved
        self._state = self._folder.state_of(saved.latest) if saved and saved.latest else RunState()
        self._examiner = Examiner(self._job, str(self._name))
        self._rate, self._signals = RunningRate(learner), _Signals()
        self._saved = self._drawn = time.monotonic()
        self._saved_steps, self._seconds_to_save, self._seconds_to_update = learner.steps, 0.0, 0.0
        self._began = self._saved - self._state.seconds
        self._unlogged: list[tuple[int, float, Metrics]] = []  # the steps, seconds and metrics of each update

    def run(self, callback: Callback | None, progress: bool) -> Run:
        with claimed_as_found(self._folder.path, self._found):
            if progress:
                going_on = f", which has done {self._learner.steps:,} steps" if self._learner.steps else ""
                print(f"Training in {self._name}{going_on}", file=sys.stderr)
            self._folder.begin(self._config)
            self._logs = RunLogs(self._folder.path, self._state, self._learner.steps)
            with contextlib.closing(self._logs):
                finished = self._train(callback, progress)
            with progress_bar("Choosing the best checkpoint", progress and finished):
                report = self._finish() if finished else None
        return Run(self._name, self._learner.steps, self._state, self._job, report)

    def _train(self, callback: Callback | None, progress: bool) -> bool:
        if self._learner.steps < self._config.steps:
            with self._logs.writing(self._folder.path / REPORT):
                self._folder.set_report_aside()
        if self._state.history:
            self._publish()
        try:
            with self._signals.noted(), progress_bar("Training", progress) as show:
                finished = self._learn(callback, show)
        except KeyboardInterrupt:  # the curve is left as it is, since drawing it can take longer than Ctrl-C may
            command = f"aggravation train --resume {shlex.quote(str(self._name))}"
            message = f"Saved at {self._saved_steps:,} steps. Go on with: {command}"
            raise Stopped(message, self._signals.caught or signal.SIGINT) from None
        except BaseException:
            self._draw_curve()
            raise
        self._draw_curve()
        return finished

    def _learn(self, callback: Callback | None, show: Report) -> bool:
        """Train to the last step. Returns False if the callback ended the run."""
        learner, steps, history = self._learner, self._config.steps, self._state.history
        while True:
            self._renew_pool_if_due()
            if not history or self._has_passed(history[-1]["steps"], self._config.evaluation.checkpoints):
                checkpoint = self._take_checkpoint()
                with contextlib.chdir(os.curdir):  # the run's path may be relative, so undo any change of folder
                    answer = callback(Progress(self._name, self._state, self._job, checkpoint)) if callback else None
                if (answer is False or answer is np.False_) and not self._signals.caught:
                    return False
            caught = self._signals.caught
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

    def _is_time_to_save(self) -> bool:
        """A run with slow updates spends up to a twentieth of its time on saving, so that Ctrl-C loses little."""
        is_slow = self._seconds_to_update > _SLOW_UPDATE
        return time.monotonic() - self._saved > (20 * self._seconds_to_save if is_slow else _SECONDS_BETWEEN_SAVES)

    def _has_passed(self, earlier: int, marks: int) -> bool:
        """Cut the run into `marks` equal parts: whether one has ended since the learner was at `earlier` steps."""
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
            with self._signals.at_once():
                row = {"steps": checkpoint.steps, **self._examiner.validate(checkpoint)}
        except KeyboardInterrupt:
            if state.history:  # when the run goes on, it takes this checkpoint again
                self._save()
            raise
        row |= {"loss": statistics.fmean(losses) if losses else None}
        state.history.append(row | {"seconds": round(time.monotonic() - self._began, 1), "time": round(time.time())})
        if self._config.evaluation.pick == "last":
            state.finalists = {}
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
        latest = self._state.stored_in(self._learner.checkpoint(), self._learner.state(), self._job.stored_players())
        latest.save(self._folder.path / LATEST)

    def _publish(self) -> None:
        """Write the best checkpoint and the tables, which `latest.safetensors` also holds."""
        if self._state.finalists:
            with self._logs.writing(self._folder.path / BEST):
                self._folder.mark_best(self._state.best)
        self._logs.write_tables()

    def _draw_curve(self) -> None:
        if self._state.history:
            share = 1 / self._config.rules.sides
            self._logs.draw_curve(self._job.judge.name, 1 - share if self._config.seats.is_coalition else share)
            self._drawn = time.monotonic()

    def _finish(self) -> dict[str, Any]:
        state, steps = self._state, self._learner.steps
        if not state.is_decided_at(steps):
            state.decide(self._examiner.play_off(state.finalists.values()))
            self._save_latest()
        self._folder.mark_best(state.best)
        report = self._folder.report()
        if not report or (report["steps"], report["best_steps"]) != (steps, state.best.steps):
            report = {"run": str(self._name), "steps": steps, "best_steps": state.best.steps}
            report |= {"seconds": round(state.seconds, 1), "results": self._examiner.report(state.best)}
            with self._logs.writing(self._folder.path / REPORT):
                write_json(self._folder.path / REPORT, report)
        return json.loads(json.dumps({**report, "run": str(self._name)}))  # the same, whether it was read or made


class Examiner:
    """Plays a run's checkpoints. Validation, the playoff and the report each have dice of their own."""

    def __init__(self, job: Job, name: str) -> None:
        self._job, self._config, self._settings, self._name = job, job.config, job.config.evaluation, name
        self._values = require_values(job.perfect or make_player("race", job.config.rules))

    def _match(self, checkpoint: Checkpoint, purpose: Purpose) -> Match:
        player = self._job.player(checkpoint, self._name)
        lineup = lineup_of(player, self._job.judge.beside(player), self._config.rules)
        return Match(lineup, derive_seed(self._config.seed, purpose), self._values)

    def _play(self, match: Match, games: int) -> MatchResult:
        return results_of([match], games, self._config.threads)[0]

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
        options = {"luck": self._job.perfect or "auto", "threads": self._config.threads}
        return [
            evaluate(player, rivals.beside(player), games=self._settings.final_games, seed=seed, **options).to_dict()  # type: ignore[arg-type]
            for rivals in self._job.report
        ]


def _mean_regret(match: Match, exact: ValuePlayer, games: int) -> float:
    """The exact regret of each decision that the player makes in some games, averaged."""
    sums = np.zeros(2)

    def watch(rolls: Rolls) -> None:
        is_judged = (rolls.states.player == rolls.seat) != match.lineup.judges_coalition
        own = is_judged & (rolls.states.action_masks().sum(axis=1) > 1)
        sums[:] += exact.regrets(rolls.states[own], rolls.actions[own]).sum(), own.sum()

    for numbers in chunks(games):
        match.play(numbers, watch)
    return float(sums[0] / max(sums[1], 1))


class _Signals:
    """Ctrl-C and SIGTERM wait for the update that is under way, so that the run can be saved. A second does not."""

    def __init__(self) -> None:
        self.caught, self._waits = 0, True

    def _note(self, number: int, _frame: object) -> None:
        is_first, self.caught = not self.caught, self.caught or number
        if not (is_first and self._waits):
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def noted(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        handlers = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that changes nothing, and so need not be waited for."""
        self._waits = False
        try:
            if self.caught:
                raise KeyboardInterrupt
            yield
        finally:
            self._waits = True
