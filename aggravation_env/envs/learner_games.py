"""Games with one learner each: what the single and the vector Gymnasium environments share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..common.checks import InputError, whole_number
from ..common.threads import in_slices, thread_count
from ..engine.buffers import Buffers
from ..engine.episodes import DRAWN, FIRST_WINNER, OVER, READY, SETTINGS, UNSEATED, first_refused, run_episodes
from ..engine.games import move_to_positions, start_games
from ..engine.layout import GAME, copy_of
from ..engine.observations import SEAT
from ..engine.positions import positions_of
from ..engine.tables import tables_for
from ..game import Game
from ..observations import masks_of, max_games, observations_of
from ..players.choosers import Choosers
from ..players.seating import fill_seats
from ..saved_games import require_all, restored, saved
from ..states import States, illegal_action_error
from .options import RAISE, REPLACE, EnvOptions

_TRIES = 200
_Outcome = tuple[np.ndarray, np.ndarray]  # rewards and events, as in a Step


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
        opponents: Any,
        seat: int | None,
        same_step: bool = False,
        threads: int = 1,
    ) -> None:
        self.options, self.rules = options, options.rules
        self.size = whole_number("num_envs", size, 1, max_games(self.rules, options.observation))
        self._threads = thread_count(threads)
        self._seat = DRAWN if seat is None else whole_number("seat", seat, 0, self.rules.players - 1)
        self._settings = np.zeros(1, SETTINGS)
        own = {"seat": self._seat, "same_step": same_step, "replace_illegal": options.illegal_action == REPLACE}
        for name, value in (vars(options.stepping) | own).items():
            self._settings[name] = value
        self._choosers = Choosers([None, *fill_seats(opponents, self.rules)])
        self._games = np.zeros(self.size, GAME)
        self._final_games = np.zeros(self.size if same_step else 0, GAME)
        self._buffers = Buffers()
        self._started = False
        self._masks = np.zeros((self.size, self.rules.num_actions), bool)

    def reset(
        self, rows: np.ndarray, keys: np.ndarray, seeded: np.ndarray, states: States | None, retry: bool = False
    ) -> Step:
        """Begin games in `rows`: from `keys` where `seeded` or never begun, and else the game that follows.

        A game that ends before the learner has moved gives way to one from the opening or, with `retry`, to one from
        the same position. If that fails, or an opponent does, no game changes.
        """
        before, games = (self._games.take(rows), self._masks), self._games.take(rows)
        if self._started:
            start_games(tables_for(self.rules), games, True)
        games["key"] = np.where(seeded | (not self._started), keys, games["key"])
        masks = self._masks.astype(np.int8)  # the other games keep theirs
        try:
            rewards, events = self._begin(rows, games, states, masks)
            if retry:
                self._retry(rows, games, states, masks)
        except BaseException:
            self._games[rows], self._masks = before
            raise
        self._started = True
        return Step(self.observations(), masks, rewards, events)

    def _begin(self, rows: np.ndarray, games: np.ndarray, states: States | None, masks: np.ndarray) -> _Outcome:
        """Put `games` in `rows`, begun from their keys, and play them to the learner's first move."""
        start_games(tables_for(self.rules), games, False)
        games["phase"], games["seat"] = UNSEATED, self._seat
        if states is not None:
            move_to_positions(self.rules, games, (states if len(states) == 1 else states[rows])._games)
            if self._seat == DRAWN:
                games["seat"] = games["player"]
        self._games.put(rows, games)
        return self._run(rows.copy(), np.zeros(self.size, np.int64), masks)

    def _retry(self, rows: np.ndarray, begun: np.ndarray, states: States | None, masks: np.ndarray) -> None:
        """Begin again, with the key that it has now, each game in `rows` that is no longer the one `begun`."""
        for _ in range(_TRIES):
            rows = rows[self._games["key"][rows] != begun["key"]]
            if not len(rows):
                return
            self._begin(rows, begun := self._games.take(rows), states, masks)
        raise InputError(
            f"From the position for game {rows[0]}, the game ended before the learner's first move in {_TRIES} "
            "tries. Begin from a position in which the learner still gets to move."
        )

    def step(self, actions: np.ndarray) -> Step:
        """Play checked actions. If one is refused or an opponent fails, no game changes."""
        self.require_started()
        if self.options.illegal_action == RAISE and (row := first_refused(self._games, actions)) >= 0:
            raise illegal_action_error(self.game(row), int(actions[row]), f" in game {row}")
        before = copy_of(self._games) if self._choosers.python_players else self._games
        masks = np.empty(self._masks.shape, np.int8)
        try:
            rewards, events = self._run(np.arange(self.size), actions, masks)
        except BaseException:
            self._games = before
            raise
        return Step(self.observations(), masks, rewards, events)

    def _run(self, rows: np.ndarray, actions: np.ndarray, masks: np.ndarray) -> _Outcome:
        rewards, events = np.zeros(self.size), np.zeros((FIRST_WINNER + self.rules.sides, self.size), bool)
        inputs = tables_for(self.rules), self._settings, self._choosers.lineup, self._games
        outputs = masks, rewards, events, self._final_games
        if self._threads == 1:  # for one game, making the slices would take longer than the work
            waiting = run_episodes(*inputs, rows, actions, *outputs)
        else:

            def those_waiting(part: slice) -> np.ndarray:
                return rows[part][: run_episodes(*inputs, rows[part], actions, *outputs)]

            rows = np.concatenate(in_slices(those_waiting, len(rows), self._threads))
            waiting = len(rows)
        while waiting:
            self._choosers.ask(self._games, rows[:waiting])
            waiting = run_episodes(*inputs, rows[:waiting], actions, *outputs)
        self._masks = masks.astype(bool)
        return rewards, events

    def observations(self) -> np.ndarray:
        return observations_of(self.rules, self._games, self.options.observation, SEAT, self._buffers, self._threads)

    def final_observations(self, rows: np.ndarray) -> np.ndarray:
        """Of the games that the last step ended and replaced."""
        return observations_of(self.rules, self._final_games.take(rows), self.options.observation, SEAT)

    def action_masks(self) -> np.ndarray:
        self.require_started()
        return self._masks.copy()

    def seats(self) -> np.ndarray:
        return self._games["seat"].astype(np.int64)

    def seat(self, row: int) -> int:
        return int(self._games["seat"][row])

    def ended(self) -> np.ndarray:
        return self._games["phase"] == OVER

    def game(self, row: int) -> Game:
        self.require_started()
        return Game._from_record(self.rules, self._games[row])

    def states(self) -> States:
        self.require_started()
        return States._around(self.rules, positions_of(self._games))

    def state_dict(self) -> dict[str, np.ndarray]:
        self.require_started()
        return saved(self._games)

    def load_state_dict(self, arrays: Mapping[str, Any]) -> None:
        games, players = restored(self.rules, self.size, arrays), self.rules.players
        ready = (games["phase"] == READY) & (games["player"] == games["seat"]) & (games["legal"] != 0)
        require_all((ready | (games["phase"] == OVER)) & (games["seat"] >= 0) & (games["seat"] < players))
        for offset, choosers in enumerate(self._choosers.lineup):
            require_all(np.isin(games["chooser"][np.arange(self.size), (games["seat"] + offset) % players], choosers))
        self._games, self._started = games, True
        self._masks = masks_of(self.rules, games).view(bool) & ready[:, None]

    def require_started(self) -> None:
        if not self._started:
            raise RuntimeError("Call reset() before using the environment.")
