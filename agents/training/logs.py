"""What shows how a run is going: its logs and its running win rate. None of it changes what is learned."""

from __future__ import annotations

import collections
import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from aggravation_env import AggravationVectorEnv, LoadedPlayer
from aggravation_env.util.files import write_atomically

from ..evaluation.statistics import Sums, rate_interval
from ..plots import plot_learning_curve
from ..seeds import Purpose, derive_seed
from ..text import to_csv
from .algorithm import Update
from .job import Job
from .learner import Learner, Place
from .run_folder import METRICS, Metrics, RunState

UPDATES, CURVE, TENSORBOARD = "updates.csv", "curve.png", "tensorboard"
_EVALUATION = ("win_rate", "low", "high", "regret")
_ENOUGH_GAMES = 1000
_OLDEST = 0.05  # of the run's steps; older games no longer say how the network plays
_SIDE_GAMES, _STEPS_FOR_EACH_SIDE_MOVE = 128, 16


class SideFiles:
    """Files that no run needs to go on, so that a failure to write one is only a warning."""

    def __init__(self) -> None:
        self._failing: set[Path] = set()

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        """Warns once, until the file can be written again."""
        try:
            yield
        except Exception as error:  # a spreadsheet may hold the file, and the plotting library has errors of its own
            if path not in self._failing:
                cause = error.__cause__ or error
                reason = getattr(cause, "strerror", None) or repr(cause)
                warnings.warn(
                    f"{path} could not be written ({reason}). Close any program that has it open. The run goes on, "
                    "and --resume writes the file again.",
                    stacklevel=3,
                )
            self._failing.add(path)
        else:
            self._failing.discard(path)


class RunLogs(SideFiles):
    """The tables, the curve and TensorBoard's events. Each start of the run appends events to a new file."""

    def __init__(self, folder: Path, state: RunState, steps: int) -> None:
        super().__init__()
        self._folder, self._state, self._writer = folder, state, None
        with self.writing(folder / TENSORBOARD):
            lost = not any((folder / TENSORBOARD).glob("events.*"))
            # The purge step hides what a killed run logged after it was last saved.
            first = 0 if lost or not state.history else steps + 1
            self._writer = SummaryWriter(str(folder / TENSORBOARD), purge_step=first, max_queue=1000, flush_secs=1)
            for row in state.updates if lost else ():
                self.add_update(row)
            for row in state.history if lost else ():
                self.add_checkpoint(row)

    def add_update(self, row: Metrics) -> None:
        self._add({f"train/{key}": value for key, value in row.items() if key not in ("steps", "time")}, row)

    def add_checkpoint(self, row: Metrics) -> None:
        self._add({f"evaluation/{key}": row.get(key) for key in _EVALUATION} | {"train/seconds": row["seconds"]}, row)

    def _add(self, scalars: Metrics, row: Metrics) -> None:
        if self._writer:
            with self.writing(self._folder / TENSORBOARD):
                for tag, value in scalars.items():
                    if value is not None:
                        self._writer.add_scalar(tag, value, row["steps"], row["time"])

    def flush(self) -> None:
        if self._writer:
            with self.writing(self._folder / TENSORBOARD):
                self._writer.flush()

    def write_tables(self) -> None:
        for name, rows in ((METRICS, self._state.history), (UPDATES, self._state.updates)):
            if rows:
                with self.writing(self._folder / name):
                    # A spreadsheet holds a file for long, and the next save writes it again.
                    write_atomically(self._folder / name, to_csv(rows), patient=False)

    def draw_curve(self, opponent: str, equal_share: float) -> None:
        with self.writing(self._folder / CURVE):
            plot_learning_curve(self._state.history, opponent, equal_share, self._folder / CURVE)

    def close(self) -> None:
        if self._writer:
            with self.writing(self._folder / TENSORBOARD):
                self._writer.close()


class RunningRate:
    """The share of the latest games that the network has won."""

    def __init__(self, learner: Learner) -> None:
        self._job, self._learner = learner.job, learner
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
        which = f"against {self._job.judge.name}" if self._side_games else "in training"
        return f"won {wins / games:.0%} ({100 * low:.0f}-{100 * high:.0f}) of {games:,} {which}"


class _SideGames:
    """Self-play has no win rate of its own, so the network also plays a few games against the evaluation's opponent."""

    def __init__(self, job: Job, steps: int) -> None:
        rules, self._partner, self._moves_due = job.config.rules, Place(), 0.0
        seats = [seat or self._partner for seat in job.judge.seats]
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
