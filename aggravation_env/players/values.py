"""Players that value positions, and expectimax search over the dice.

A position is valued before its roll, together with who is to roll. After a six that is the same player
again, so extra rolls need no special case. Each side picks the move that is best for itself.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from ..engine.layout import NOBODY, PASS
from ..engine.positions import pick_best
from ..engine.tables import tables_for
from ..game import Game, Move
from ..rules import Rules
from ..states import States, require_unfinished
from ..util.checks import InputError, flag, one_for_each, shown, whole_number
from ..util.threads import stop_if_unwanted
from .base import LoadedPlayer, answer_of, checked_numbers, require_rows

MAX_DEPTH = 4
_ROUNDING = 1e-4  # how far a user's chance may lie outside 0 to 1
_CHUNK = 1024  # positions expanded at once, which bounds the memory of any depth


class SuccessorValues(NamedTuple):
    """The m successors of n positions, as `States.successors` lists them, with a player's values.

    Attributes:
        parent: int64 [m]: the row that each move is made in.
        action: int64 [m]: its action, or `PASS`.
        children: Its afterstate.
        values: float32 [m, sides]: each side's chance of winning in that afterstate.
        best: int64 [n]: for each position, the successor that is best for the mover. Ties go to the highest action.
    """

    parent: np.ndarray
    action: np.ndarray
    children: States
    values: np.ndarray
    best: np.ndarray


class ValuePlayer(LoadedPlayer):
    """A player that values positions. It plays the move after which its side's chance is best.

    `champion`, `perfect` and `race` are such players, and `load_player` makes one of any object with a
    `values(states)` method. Call this class to make one of a plain function. All methods search `depth` rolls
    ahead, and raise `InputError` for states of other rules.

    Args:
        values: A function from `States` to each side's chance of winning, [n, sides], from 0 to 1. It is asked
            only about unfinished positions before the roll.
        rules: The rules.
        name: What results call it; by default the function's name.
        depth: How many rolls it searches ahead, from 0 to 4. Each costs about twelve times the one before.
        thread_safe: Whether several threads may call `values` at once.
        check_range: Raise `PlayerError` for a value below 0 or above 1. A finished game is worth 0 or 1, so on
            another scale an estimate could outrank a win, and hints and grades would not be chances.
    """

    _mover: LoadedPlayer | None = None  # the user's own way of choosing, if its object has one beside `values`
    _is_against_seat = False  # it moves for a coalition
    _advice = ""  # added to the error if `values` raises

    def __init__(
        self,
        values: Callable[[States], Any],
        rules: Rules,
        *,
        name: str | None = None,
        depth: int = 0,
        thread_safe: bool = False,
        check_range: bool = True,
    ) -> None:
        if not callable(values):
            raise InputError(f"values must be a function of States, not {shown(values)}.")
        super().__init__(name or str(getattr(values, "__name__", type(values).__name__)), rules)
        self._function, self.thread_safe = values, flag("thread_safe", thread_safe)
        self._check_range = flag("check_range", check_range)
        self._set_depth(depth)

    def _set_depth(self, depth: int) -> None:
        depth = whole_number("depth", depth, 0, MAX_DEPTH)
        self.name, self.depth = self._name_at(depth), depth

    def _searching(self, depth: int) -> Self:
        player = copy.copy(self)
        player._set_depth(depth)
        return player

    def _estimate(self, states: States) -> np.ndarray:
        """A new float32 array [n, sides], without search. It ignores the die; finished games' rows are ignored."""
        values, rows = np.empty((len(states), self.rules.sides), np.float32), states._unfinished_rows()
        if len(rows):
            asked = states if len(rows) == len(states) else states[rows]
            asked = asked.before_roll() if asked.roll.any() else asked
            answer = answer_of(self.name, self._function, asked, self._advice)
            values[rows] = checked_numbers(self.name, answer, asked, self.rules.sides, "side")
            self._check(values[rows], asked)
        return values

    def _check(self, values: np.ndarray, states: States) -> None:
        require_rows(self.name, np.isfinite(values), states, "a value that is not finite")
        if self._check_range:
            fault = "a value that is not a chance from 0 to 1 (clip it, or rescale it)"
            require_rows(self.name, np.abs(values - 0.5) <= 0.5 + _ROUNDING, states, fault)

    def _values(self, states: States, depth: int) -> np.ndarray:
        winner = states._games["winner"]
        over = winner != NOBODY
        if depth == 0:
            values = self._estimate(states)
        else:
            values, rows = np.empty((len(states), self.rules.sides), np.float32), np.flatnonzero(~over)
            values[rows] = self._roll_values(states[rows], depth - 1).mean(axis=1)
        if over.any():
            values[over] = winner[over, None] == np.arange(self.rules.sides)
        return values

    def _successor_values(self, states: States, depth: int) -> SuccessorValues:
        parent, action, children = states.successors()
        values, best = self._values(children, depth), np.empty(len(states), np.int64)
        pick_best(tables_for(self.rules), states._games, parent, values, self._is_against_seat, best)
        return SuccessorValues(parent, action, children, values, best)

    def _roll_values(self, states: States, depth: int) -> np.ndarray:
        values = np.empty((len(states), 6, self.rules.sides), np.float32)
        for start in range(0, len(states), _CHUNK):
            stop_if_unwanted()
            found = self._successor_values(states[start : start + _CHUNK].with_every_roll(), depth)
            values[start : start + _CHUNK] = found.values.take(found.best, axis=0).reshape(-1, *values.shape[1:])
        return values

    def _act(self, states: States) -> np.ndarray:
        if self._mover and not self.depth:
            return self._mover._act(states)
        found = self._successor_values(states, self.depth)
        return found.action[found.best]

    def _scores(self, states: States) -> np.ndarray:
        return self.action_values(states)

    def values(self, states: States) -> np.ndarray:
        """float32 [n, sides]: each side's chance of winning in `states`, before the roll.

        A die that is already cast is ignored. A finished game gets 1 for its winner and 0 for the others.
        """
        return self._values(self._own(states), self.depth)

    def action_values(self, states: States) -> np.ndarray:
        """float32 [n, actions]: the mover's chance of winning after each action in `states`; NaN where illegal.

        Raises:
            InputError: A die is not cast.
        """
        found = self.successor_values(states)
        moves = np.flatnonzero(found.action != PASS)
        rows, values = found.parent[moves], np.full((len(states), self.rules.num_actions), np.nan, np.float32)
        values[rows, found.action[moves]] = found.values[moves, states.player[rows] % self.rules.sides]
        return values

    def successor_values(self, states: States) -> SuccessorValues:
        """Every successor of `states` with all sides' values, and the best for each mover: one step of a search.

        Raises:
            InputError: A die is not cast.
        """
        return self._successor_values(self._own(states), self.depth)

    def roll_values(self, states: States) -> np.ndarray:
        """float32 [n, 6, sides]: the chances in `states` after each die from 1 to 6 is used as well as it can be."""
        return self._roll_values(self._own(states), self.depth)

    def luck(self, states: States, side: Any = None) -> np.ndarray:
        """float64 [n]: how much better each die is than the average of the six. Its mean over the dice is zero.

        It comes from `roll_values`. Only `race` takes other moves for the dice: those that save the most rolls,
        counting a share of what a hit costs a rival. They are nearer to good play than its own moves are.

        Args:
            states: Unfinished positions with the die cast.
            side: For whom: one side, or [n]. Without it, the answer is [n, sides].

        Raises:
            InputError: A die is not cast, a game is finished, or a side does not exist.
        """
        if not self._own(states)._games["roll"].all():
            require_unfinished(states)._require_rolled()
        if side is None:
            return self._luck(states, np.broadcast_to(np.arange(self.rules.sides), (len(states), self.rules.sides)))
        return self._luck(states, one_for_each("side", side, len(states), 0, self.rules.sides - 1)[:, None])[:, 0]

    def _luck(self, states: States, sides: np.ndarray) -> np.ndarray:
        """For each position, the luck of each side in its row of `sides`."""
        rows = np.arange(len(states))
        values = self._roll_values(states, self.depth)[rows[:, None], :, sides].astype(np.float64)
        return values[rows, :, states.roll - 1] - values.mean(axis=2)

    def regrets(self, states: States, actions: Any) -> np.ndarray:
        """float64 [n]: the chance of winning that each mover in `states` gives up by playing its entry of `actions`.

        Raises:
            InputError: A die is not cast, or an action is illegal, as in `States.after`.
        """
        checked, found = self._own(states)._legal_actions(actions), self.successor_values(states)
        sides, played = states.player % self.rules.sides, np.flatnonzero(found.action == checked[found.parent])
        return found.values[found.best, sides].astype(np.float64) - found.values[played, sides]

    def win_chances(self, game: Game, *, before_roll: bool = False) -> list[float]:
        """Each player's chance of being among the winners of `game`, with its die or, with `before_roll`, without."""
        states = States.of(game)
        if before_roll:
            values = self.values(states)[0]
        else:
            found = self.successor_values(states)
            values = found.values[found.best[0]]
        return [float(values[player % self.rules.sides]) for player in range(self.rules.players)]

    def move_values(self, game: Game) -> dict[Move, float]:
        """The mover's chance of winning after each legal move in `game`."""
        values = self.action_values(States.of(game))[0]
        return {move: float(values[move.action]) for move in game.legal_moves()}


class CompiledValuePlayer(ValuePlayer):
    """A value player of our own, whose `_estimate` is a kernel that needs no checks around it."""

    def __init__(self, name: str, rules: Rules, depth: int = 0) -> None:
        LoadedPlayer.__init__(self, name, rules)
        self._set_depth(depth)
