"""Games of one learner against opponents: what the single and the vector Gymnasium environment are views of."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..engine.episodes import (
    DRAWN,
    FIRST_WINNER,
    IDLE_ACTION,
    ILLEGAL,
    OVER,
    READY,
    SETTINGS,
    UNSEATED,
    first_refused,
    run_episodes,
    seat_again,
)
from ..engine.features.observations import SEAT
from ..engine.games import move_to_positions, start_games
from ..engine.layout import GAME, NOBODY, TABLES, copy_of
from ..engine.loop import NO_LIMIT, is_full
from ..engine.numba_private import machine_code
from ..engine.positions import positions_of
from ..engine.tables import seat_spacings, tables_for
from ..game import Game
from ..observations import SpareMemory, masks_of, max_games, observation_shape, writer_for
from ..own_reward import OwnReward, games_in
from ..players.loading import fill_seats
from ..players.pools import Choosers
from ..positions import require_all, restored, saved
from ..rules import Rules
from ..states import States, illegal_action_error, observed
from ..util.checks import InputError, whole_number
from ..util.pickling import OwnsArrays
from ..util.threads import GamesLock, exclusive, in_slices, thread_count
from .options import FORFEIT, RAISE, REPLACE, EnvOptions, warn_of_forfeit

PLAYING, NEXT = range(2)  # the rows of `Opponents.lineup_of`
_WHERE_MASKS_ARE = (
    'info["action_mask"], or env.unwrapped.action_masks(). With Stable-Baselines3, use MaskablePPO, '
    "MaskableEvalCallback and evaluate_policy from sb3_contrib, and pass action_masks to predict."
)


@functools.cache
def _unlogged_kernel() -> Any:
    """`run_episodes` without a log. All the arrays that it is given are our own, and of exactly these types."""
    games, numbers, masks = np.zeros(2, GAME), np.zeros(2, np.int64), np.zeros((2, 2), np.int8)
    inputs = np.zeros(1, TABLES), np.zeros(1, SETTINGS), np.zeros((2, 2, 2), np.int8), np.zeros((2, 2), np.int64), games
    return machine_code(run_episodes, *inputs, numbers, numbers, masks, np.zeros(2), masks != 0, games, masks, None)


class Step(NamedTuple):
    observations: np.ndarray
    masks: np.ndarray
    rewards: np.ndarray
    events: np.ndarray  # bool [event, game]: TERMINATED, TRUNCATED, ILLEGAL, SUCCESS, and each player's win


class LearnerGames(OwnsArrays):
    """`size` games, each waiting for its learner or over. The environment holds their `_lock` in each of its calls.

    With `same_step`, a game that ends is replaced at once. `ends` then tells how it stood.
    """

    def __init__(
        self,
        options: EnvOptions,
        size: int,
        opponents: Any,
        seat: int | None,
        same_step: bool = False,
        threads: int = 1,
        max_steps: int | None = None,
    ) -> None:
        self.options, self.rules = options, options.rules
        self.size = whole_number("num_envs", size, 1, max_games(self.rules, options.observation))
        self._threads = thread_count(threads)
        self._seat = DRAWN if seat is None else whole_number("seat", seat, 0, self.rules.players - 1)
        if seat is not None and seat_spacings(self.rules) > 1:
            warnings.warn(
                f"The seats of {self.rules!r} are unevenly spaced, and some win more often than others. With "
                f"seat={self._seat}, the learner's win rate cannot be compared with an equal share. Leave seat out to "
                "draw it for each game.",
                stacklevel=3,
            )
        settings = vars(options._stepping(self.rules)) | {
            "seat": self._seat,
            "same_step": same_step,
            "replace_illegal": options.illegal_action == REPLACE,
            "max_steps": max_steps or NO_LIMIT,
        }
        self._settings = np.zeros(1, SETTINGS)
        for name, value in settings.items():
            self._settings[name] = value
        self.opponents = Opponents(opponents, self.rules, self.size)
        self._reward = None if options.reward is None else OwnReward(options.reward, self.rules, self.size, True)
        self._has_hooks = self._reward is not None or not isinstance(options.observation, str)
        self._games = np.zeros(self.size, GAME)
        self._masks = np.zeros((self.size, self.rules.num_actions), bool)
        self._final_games = np.zeros(self.size if same_step else 0, GAME)
        self._final_masks = np.zeros((len(self._final_games), self.rules.num_actions), np.int8)
        no_observations = np.empty((0, *observation_shape(self.rules, options.observation)), np.float32)
        self._no_ends = no_observations, self._final_masks[:0], np.empty(0, np.int64)
        self._memory, self._lock, self._copies = SpareMemory(), GamesLock(), 0
        self.started, self.warns_of_forfeit = False, options.illegal_action == FORFEIT

    # Looking these up by the rules at each step would take a tenth off the speed of a single game.

    @functools.cached_property
    def _writer(self) -> tuple[Any, np.ndarray, int] | None:
        name = self.options.observation
        return writer_for(self.rules, name) if self.size == 1 and isinstance(name, str) else None

    @functools.cached_property
    def _tables(self) -> np.ndarray:
        return tables_for(self.rules)

    def reset(self, rows: np.ndarray, keys: np.ndarray, seeded: np.ndarray, states: States | None) -> Step:
        """Begin new games in `rows`, and play them to the learner's first move. If a user's code fails, none changes.

        Where `seeded`, as all must be at first, a game has the dice of `keys`. Elsewhere it follows from the last one.
        """
        tables, games = self._tables, self._games.take(rows)
        if self.started:
            start_games(tables, games, True)
        games["key"] = np.where(seeded, keys, games["key"])
        start_games(tables, games, False)
        games["phase"], games["seat"] = UNSEATED, self._seat
        if states is not None:
            move_to_positions(self.rules, games, (states if len(states) == 1 else states[rows])._games)
            if self._seat == DRAWN:
                games["seat"] = games["player"]
        before, masks = self._snapshot(), self._masks.astype(np.int8)  # the other games keep their masks
        self._games.put(rows, games)
        step, earned = self._run(rows.copy(), np.zeros(self.size, np.int64), masks, before)
        if self._reward:
            self._reward.begin(earned, rows)
        self.started = True
        return step

    def step(self, actions: np.ndarray) -> Step:
        """Play actions that lie in the action space. If one is refused or a user's code fails, no game changes."""
        self.require_started()
        if self.options.illegal_action == RAISE and (row := first_refused(self._games, actions)) >= 0:
            raise illegal_action_error(self.game(row), int(actions[row]), f" in game {row}")
        before = self._snapshot() if self.opponents.can_fail or self._has_hooks else None
        step, earned = self._run(np.arange(self.size), actions, np.empty(self._masks.shape, np.int8), before)
        if self._reward:
            step.rewards[:] += self._reward.pay(earned)
        if self.warns_of_forfeit and np.count_nonzero(step.events[ILLEGAL]):
            self.warns_of_forfeit = False
            warn_of_forfeit(_WHERE_MASKS_ARE)
        return step

    def _snapshot(self) -> tuple[np.ndarray, np.ndarray]:
        return copy_of(self._games), self.opponents.lineup_of.copy()

    def _run(self, rows: np.ndarray, actions: np.ndarray, masks: np.ndarray, snapshot: Any) -> tuple[Step, Any]:
        """Play the games `rows` up to their learners' next moves. After an error, go back to `snapshot`, if any.

        Returns the step, and what its rolls have earned if there is a reward function.
        """
        rewards, events = np.zeros(self.size), np.zeros((FIRST_WINNER + self.rules.players, self.size), bool)
        inputs = self._tables, self._settings, self.opponents.lineups, self.opponents.lineup_of, self._games
        outputs = masks, rewards, events, self._final_games, self._final_masks
        reward = self._reward
        earned: Any = 0.0
        log: Any = reward.new_log() if reward else None
        try:
            if reward:
                waiting = run_episodes(*inputs, rows, actions, *outputs, log)
            elif self._threads == 1:  # for one game, making the slices would take longer than the work
                waiting = _unlogged_kernel()(*inputs, rows, actions, *outputs, None)
            else:

                def those_waiting(part: slice) -> np.ndarray:
                    return rows[part][: run_episodes(*inputs, rows[part], actions, *outputs, None)]

                rows = np.concatenate(in_slices(those_waiting, len(rows), self._threads))
                waiting = len(rows)
            while waiting:
                if reward and is_full(log):
                    earned, log = earned + reward.earned(log), reward.new_log()
                else:
                    self.opponents.ask(self._games, rows[:waiting])
                waiting = run_episodes(*inputs, rows[:waiting], actions, *outputs, log)
            if reward:
                earned = earned + reward.earned(log)
            observations = self.observations()
        except BaseException:
            if snapshot:
                self._games, self.opponents.lineup_of = snapshot
            raise
        self._masks = masks.astype(bool)
        self._copies = 0  # counted anew at each step, so that resumed games hand out the same dice
        return Step(observations, masks, rewards, events), earned

    def observations(self) -> np.ndarray:
        if self._writer:
            write, tables, size = self._writer
            write(tables, self._games, SEAT, out := np.empty((1, size), np.float32))
            return out
        return observed(self.rules, self._games, self.options.observation, SEAT, self._memory, self._threads)

    def ends(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The last observations, masks and seats of the games in `rows` that the last step ended and replaced."""
        if not len(rows):
            return self._no_ends
        games = self._final_games.take(rows)
        observations = observed(self.rules, games, self.options.observation, SEAT)
        return observations, self._final_masks.take(rows, axis=0), games["seat"].astype(np.int64)

    def action_masks(self, rows: int | slice = slice(None)) -> np.ndarray:
        self.require_started()
        return self._masks[rows].copy()

    def seats(self) -> np.ndarray:
        return self._games["seat"].astype(np.int64)

    def ended(self) -> np.ndarray:
        return self._games["phase"] == OVER

    def without_move(self) -> np.ndarray:
        """Which games ignore their next action: their episode has ended, or they were won before the learner moved."""
        return self.ended() | (self._games["winner"] != NOBODY)

    def game(self, row: int) -> Game:
        """A copy of a game that knows the dice to come. Users get `hand_out`."""
        self.require_started()
        return Game._from_record(self.rules, self._games[row])

    def hand_out(self, row: int) -> Game:
        """A copy of a game with dice of its own."""
        self.require_started()
        self._copies += 1
        return Game._handed_out(self.rules, self._games, row, self._copies)

    def states(self) -> States:
        self.require_started()
        return States._around(self.rules, positions_of(self._games))

    def records(self) -> np.ndarray:
        """A copy of the games, dice included, which is quicker to make than `states`."""
        return copy_of(self._games)

    def state_dict(self) -> dict[str, np.ndarray]:
        self.require_started()
        self.opponents.seat_newest(games := copy_of(self._games))  # whoever loads them has no earlier opponents
        return saved(games) | (self._reward.state_dict() if self._reward else {})

    def load_state_dict(self, arrays: Mapping[str, Any]) -> None:
        games, players = restored(self.rules, self.size, games_in(arrays, self._reward)), self.rules.players
        to_move = (games["player"] == games["seat"]) & (games["legal"] != 0)
        ready = (games["phase"] == READY) & (to_move | (games["winner"] != NOBODY))
        require_all((ready | (games["phase"] == OVER)) & (games["seat"] >= 0) & (games["seat"] < players))
        require_all(self.opponents.are_seated_in(games))
        if self._reward:
            self._reward.load_state_dict(arrays)
        self._games, self.started, self._copies = games, True, 0
        self.opponents.lineup_of[PLAYING] = self.opponents.lineup_of[NEXT]
        self._masks = masks_of(self.rules, games).view(bool)
        self._masks[:, IDLE_ACTION] |= games["legal"] == 0

    def require_started(self) -> None:
        if not self.started:
            raise RuntimeError("Call reset() before using the environment.")

    @exclusive
    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in ("_tables", "_writer")}
        return kept | {"_games": copy_of(self._games)}  # pickle reads them only after the lock is released


class Opponents(OwnsArrays):
    """Who plays the other seats of each game. They can be replaced, and a game under way keeps those it began with.

    Each set of opponents that was given has a lineup, which is kept for as long as a game uses it.

    Attributes:
        lineups: [lineup, places to the left of the learner, share]: the players from which each seat draws.
        lineup_of: [PLAYING or NEXT, game]: the lineup of the game under way, and that of the games after it.
        can_fail: Whether any of them is Python code, which may raise.
        refusal: If set, the opponents are fixed, and this is the message for any attempt to replace them.
    """

    refusal: str | None = None

    def __init__(self, opponents: Any, rules: Rules, size: int) -> None:
        self._rules, self._sets = rules, list[tuple[Any, Choosers]]()  # for each lineup: as given, and as loaded
        self.lineup_of = np.zeros((2, size), np.int64)
        self.replace([(opponents, slice(None))])

    def replace(self, changes: list[tuple[Any, Any]]) -> None:
        """Each change is some opponents and the rows that get them. If one cannot be loaded, none is made."""
        if self.refusal:
            raise InputError(self.refusal)
        sets = self._sets + [(given, Choosers([None, *fill_seats(given, self._rules)])) for given, _ in changes]
        for lineup, (_, rows) in enumerate(changes, start=len(self._sets)):
            self.lineup_of[NEXT, rows] = lineup
        in_use = np.bincount(self.lineup_of.ravel(), minlength=len(sets)) > 0
        self.lineup_of[:] = (np.cumsum(in_use) - 1)[self.lineup_of]
        self._sets = [sets[lineup] for lineup in np.flatnonzero(in_use)]
        self.lineups = np.stack([choosers.lineup for _, choosers in self._sets])
        self.can_fail = any(choosers.python_players for _, choosers in self._sets)

    def given(self, row: int) -> Any:
        """The newest opponents of a game, as the user gave them."""
        return self._sets[self.lineup_of[NEXT, row]][0]

    def ask(self, games: np.ndarray, rows: np.ndarray) -> None:
        """Fill in `chosen` for the games `rows`, each of which waits for a Python player."""
        if len(self._sets) == 1:
            self._sets[0][1].ask(games, rows)
            return
        lineups = self.lineup_of[PLAYING, rows]
        for lineup in np.unique(lineups):
            self._sets[lineup][1].ask(games, rows[lineups == lineup])

    def seat_newest(self, games: np.ndarray) -> None:
        """Give each of `games` the opponents that it would get if it began now."""
        if not np.array_equal(*self.lineup_of):
            seat_again(tables_for(self._rules), games, self.lineups, self.lineup_of[NEXT])

    def are_seated_in(self, games: np.ndarray) -> np.ndarray:
        """For each of `games`, whether all its seats hold players that its newest lineup can draw."""
        fits, rows = np.ones(len(games), bool), np.arange(len(games))
        for offset in range(self._rules.players):
            possible = np.zeros((len(self.lineups), 256), bool)
            np.put_along_axis(possible, self.lineups[:, offset].view(np.uint8), True, axis=1)
            seated = games["chooser"][rows, (games["seat"] + offset) % self._rules.players]
            fits &= possible[self.lineup_of[NEXT], seated.view(np.uint8)]
        return fits
