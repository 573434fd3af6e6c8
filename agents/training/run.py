"""The training loop."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aggravation_env import InputError, LoadedPlayer, load_player
from aggravation_env.common.checkpoint import LATEST, Checkpoint, checkpoint_in, load_checkpoint
from aggravation_env.common.progress import progress_bar

from ..folders import claimed, is_unused
from .config import SELF, Config
from .config_file import config_from
from .judging import PERFECT, Judge
from .learner import Learner
from .run_folder import CONFIG, REPORT, Metrics, RunFolder

_SECONDS_BETWEEN_SAVES = 60


class Stopped(Exception):
    """A signal ended the run, after it was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


@dataclasses.dataclass(frozen=True)
class Job:
    """A config with everything that it names already loaded, so that it can run on another machine."""

    config: Config
    players: dict[str, LoadedPlayer]
    start: Checkpoint | None

    @classmethod
    def load(cls, config: Config, *, started: bool = False) -> Job:
        evaluation = config.evaluation
        names = [name for name in config.ppo.opponents if config.algorithm == "ppo" and name.lower() != SELF]
        names += [evaluation.opponent, *evaluation.report, *([PERFECT] if evaluation.regret else [])]
        players = {name: load_player(name, config.rules) for name in dict.fromkeys(names)}
        start = None
        if config.start_from and not started:
            path = Path(os.path.expanduser(config.start_from))
            if not os.path.exists(path):
                raise InputError(
                    f"start_from = {config.start_from!r} is not a checkpoint or a run folder. Train that run "
                    "first, or name another with --set start_from=PATH."
                )
            start = load_checkpoint(checkpoint_in(path))
            start.require_rules(config.start_from, config.rules)
        return cls(config, players, start)

    def learner(self) -> Learner:
        learner: Learner
        if self.config.algorithm == "td":
            from .td import TDLearner

            learner = TDLearner(self.config)
        else:
            from .ppo import PPOLearner

            learner = PPOLearner(self.config, self.players)
        if self.start:
            learner.load_weights(self.start)
        return learner


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM instead of stopping, so that the loop can save first. A second one stops at once."""
    caught: list[int] = []

    def note(number: int, _frame: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, note) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def train(job: Job, path: Path, *, resume: bool = False, progress: bool = True, name: str = "") -> dict[str, Any]:
    """Run a job to its end in the folder `path`, and return the report."""
    config, folder = job.config, RunFolder(path)
    _require_free(path, resume)
    learner = job.learner()
    with claimed(path):
        _require_free(path, resume)
        judge, latest = Judge(config, job.players, name or str(path)), folder.latest()
        history, seconds = _restore(learner, latest, path) if latest else ([], 0.0)
        folder.begin(config)
        seconds = _learn(learner, folder, judge, history, seconds, progress)
        with progress_bar("Choosing the best checkpoint", progress):
            best = judge.play_off(folder, history)
            folder.mark_best(best.steps)
            report = {
                "run": name or str(path),
                "steps": learner.steps,
                "best_steps": best.steps,
                "seconds": seconds,
            }
            report["results"] = judge.report(best)
        folder.write_json(REPORT, report)
    return report


def _require_free(path: Path, resume: bool) -> None:
    if not is_unused(path) and not (resume and (path / CONFIG).is_file()):
        advice = "Go on with --resume, or choose" if (path / CONFIG).is_file() else "Choose"
        raise FileExistsError(f"{path} already exists, and a run never overwrites. {advice} another --out.")


def require_same_config(config: Config, before: Config, path: Path, may_change: tuple[str, ...] = ()) -> None:
    old, new = before.resolved(), config.resolved()
    changed = [key for key in new if key not in may_change and new[key] != old.get(key)]
    if changed:
        raise InputError(
            f"{path} was begun with other settings for {', '.join(changed)}. Resume it with its own, or begin "
            f"a new run from its weights with --set start_from={path}."
        )


def _restore(learner: Learner, latest: Checkpoint, path: Path) -> tuple[list[Metrics], float]:
    require_same_config(learner.config, config_from(latest.config, path / LATEST), path, ("steps", "threads", "device"))
    assert latest.resume is not None
    learner.restore(latest)
    return list(latest.resume["history"]), float(latest.resume["seconds"])


def _learn(
    learner: Learner, folder: RunFolder, judge: Judge, history: list[Metrics], seconds: float, progress: bool
) -> float:
    """Train to the last step, adding to `history`. Returns the seconds that the run has taken in all."""
    config, losses = learner.config, list[float]()
    began, saved = time.monotonic() - seconds, time.monotonic()

    def stage(steps: int) -> int:
        return min(steps, config.steps) * config.evaluation.checkpoints // config.steps

    if history:
        folder.publish(config, history)
    with _noting_signals() as caught, progress_bar("Training", progress) as report:
        while True:
            due = not history or stage(learner.steps) > stage(history[-1]["steps"])
            if due:
                learner.on_checkpoint()
                checkpoint = learner.checkpoint()
                checkpoint.save(folder.checkpoint_at(learner.steps))
                loss, losses = sum(losses) / len(losses) if losses else None, []
                metrics = {"steps": learner.steps, **judge.validate(checkpoint), "loss": loss}
                history.append({**metrics, "seconds": round(time.monotonic() - began, 1), "time": round(time.time())})
            stop = caught[0] if caught else None
            if due or stop or time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                saved = time.monotonic()
                folder.save_latest(learner.checkpoint(), learner.state(), history, saved - began)
            if due:
                folder.publish(config, history)
            if stop:
                raise Stopped(
                    f"Saved at {learner.steps:,} steps. Go on with: aggravation train --resume {folder.path}",
                    stop,
                )
            if learner.steps >= config.steps:
                return round(time.monotonic() - began, 1)
            losses.append(learner.iterate())
            note = f"{learner.steps:,} steps, {history[-1]['win_rate']:.1%} against {config.evaluation.opponent}"
            report(min(1.0, learner.steps / config.steps), note)
