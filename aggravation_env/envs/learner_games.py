"""Games with one learner each: what the single and the vector Gymnasium environments share."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..batch import illegal_action_error
from ..checks import whole_number
from ..engine.buffers import Buffers
from ..engine.kernels import deal_games, observe_one
from ..engine.layout import GAME
from ..engine.observations import observation_size, tables_to_show
from ..engine.tables import tables_for
from ..engine.threads import in_slices, thread_count
from ..engine.views import max_games
from ..game import Game
from ..position import set_position
from .episodes import DEALT, DRAWN, ENDED, FIRST_WINNER, SETTINGS, first_refused, run_episodes
from .opponents import Opponents, lineup_for
from .options import RAISE, EnvOptions


class Step(NamedTuple):
    observations: np.ndarray
    masks: np.ndarray
    rewards: np.ndarray
    events: np.ndarray  # rows TERMINATED, TRUNCATED, ILLEGAL, and from FIRST_WINNER one for each side


class LearnerGames:
    def __init__(
        self,
        options: EnvOptions,
        size: int,
        opponents: Opponents,
        seat: int | None,
        same_step: bool = False,
        threads: int = 1,
    ) -> None:
        self.options, self.rules = options, options.rules
        self._width = observation_size(self.rules, options.kind)
        size = whole_number("num_envs", size, 1, max_games(self.rules, options.kind))
        self._threads = thread_count(threads)
        self._settings = np.zeros(1, SETTINGS)
        for name in ("kind", "max_turns", "on_illegal", "shaping", "loss", "skip_forced"):
            self._settings[name] = getattr(options, name)
        self._seat = DRAWN if seat is None else whole_number("seat", seat, 0, self.rules.players - 1)
        self._settings["seat"], self._settings["same_step"] = self._seat, same_step
        self.set_opponents(opponents)
        self.games = np.zeros(size, GAME)
        self.final_observations = np.empty((size if same_step else 0, self._width), np.float32)
        self._buffers = Buffers()
        self.started = False
        self._masks = np.zeros((size, self.rules.num_actions), bool)

    def set_opponents(self, opponents: Opponents) -> None:
        """Games under way keep their driver numbers, so the guests must stay as many and in order."""
        self._drivers, lineup = lineup_for(opponents, self.rules)
        self._settings["lineup"][0, 1 : self.rules.players] = lineup

    def reset(self, rows: np.ndarray, keys: np.ndarray, seeded: np.ndarray, position: Any) -> Step:
        """Deal the games `rows`: from `keys` where `seeded` or never dealt, and else the next deal."""
        tables, games = tables_for(self.rules), self.games.take(rows)
        if self.started:
            deal_games(tables, games, True)
        games["key"] = np.where(seeded | (not self.started), keys, games["key"])
        deal_games(tables, games, False)
        games["phase"], games["seat"] = DEALT, self._seat
        if position:
            set_position(self.rules, games, **position)
            if self._seat == DRAWN:
                games["seat"] = position["player"]
        self.games[rows] = games
        step = self._run(rows.copy(), np.zeros(len(self.games), np.int64))
        self.started = True
        return step

    def step(self, actions: np.ndarray) -> Step:
        """Play checked actions. If one is refused or an opponent fails, no game changes."""
        self.require_started()
        if self.options.on_illegal == RAISE and (row := first_refused(self.games, actions)) >= 0:
            raise illegal_action_error(self.game(row), int(actions[row]), f" in game {row}")
        before = self.games.tobytes() if self._drivers.guests else None
        try:
            return self._run(np.arange(len(self.games)), actions)
        except BaseException:
            if before is not None:
                self.games[:] = np.frombuffer(before, GAME)
            raise

    def _run(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        size, tables = len(self.games), tables_to_show(self.rules, self.options.kind)
        step = Step(
            self._buffers.floats(size, self._width),
            np.zeros((size, self.rules.num_actions), np.int8),
            np.zeros(size),
            np.zeros((FIRST_WINNER + self.rules.sides, size), bool),
        )
        untouched = np.setdiff1d(np.arange(size), rows) if len(rows) < size else None
        waiting: dict[int, np.ndarray] = {}

        def run(part: slice) -> None:
            mine = rows[part]
            count = run_episodes(tables, self._settings, self.games, mine, actions, *step, self.final_observations)
            if count:
                waiting[part.start] = mine[:count]

        in_slices(run, len(rows), self._threads)
        while waiting:
            rows = np.concatenate([waiting.pop(start) for start in sorted(waiting)])
            self._drivers.ask_guests(self.games, rows)
            run(slice(0, len(rows)))
        if untouched is not None:
            self._show_again(untouched, step)
        self._masks = step.masks.astype(bool)
        return step

    def _show_again(self, rows: np.ndarray, step: Step) -> None:
        tables = tables_to_show(self.rules, self.options.kind)
        step.masks[rows] = self._masks[rows]
        for row in rows:
            game = self.games[row : row + 1]
            observe_one(tables, game, int(game["seat"][0]), self.options.kind, step.observations[row])

    def action_masks(self) -> np.ndarray:
        self.require_started()
        return self._masks.copy()

    def ended(self) -> np.ndarray:
        return self.games["phase"] == ENDED

    def game(self, row: int) -> Game:
        self.require_started()
        return Game._from_state(self.rules, self.games[row])

    def require_started(self) -> None:
        if not self.started:
            raise RuntimeError("Call reset() before using the environment.")
