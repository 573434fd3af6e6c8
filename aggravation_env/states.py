"""Positions as values, in arrays: the door to the engine for search and learning."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .engine import positions as kernels
from .engine.features.observations import MOVER, SEAT
from .engine.layout import GAME, NOBODY, PASS, concatenated, copy_of, field_offset
from .engine.tables import tables_for
from .game import Game
from .observations import (
    DEFAULT_OBSERVATION,
    Observation,
    SpareMemory,
    checked_observation,
    masks_of,
    observation_shape,
    observations_of,
)
from .positions import checked_positions
from .rules import Rules, require_rules
from .stepping import PLAIN_STEPS
from .util.checks import (
    USER_FAULTS,
    IllegalMoveError,
    InputError,
    action_array,
    one_for_each,
    raised,
    shown,
    whole_number,
)

_PLAYER = field_offset("player")


class Moves(NamedTuple):
    """What one action in each of some states does. Each field is an int16 array [n].

    Attributes:
        owner: The player whose marble moves. It is the mover, or in a team game perhaps its partner.
        source: The hole that the marble leaves, in the owner's numbering; -1 for a pass.
        target: The hole that it lands on; -1 for a pass.
        aggravates: The player whose marble it sends to Base, or -1.
        hops: How many times it hops from star to star.
    """

    owner: np.ndarray
    source: np.ndarray
    target: np.ndarray
    aggravates: np.ndarray
    hops: np.ndarray


class States:
    """An immutable array of positions under one `Rules`.

    A position is the marbles, the player to move, and the die. `roll` is 0 before the die is cast (a chance
    node) and 1 to 6 after it (a decision). It holds no dice to come, so it is safe to hand to any player.

    Make one with `States.from_arrays` or `States.of`, or take `batch.states`. `len(states)` is n.
    `states[rows]` takes an index, a slice, a bool mask or an index array, and always gives a `States`.
    Every array that a `States` returns is new.

    A finished game has roll 0 and no legal action. Dice and `PASS` leave it as it is, so a batch can be
    played on until its last game ends.
    """

    __slots__ = ("_games", "_rules")
    _games: np.ndarray
    _rules: Rules

    def __init__(self) -> None:
        """Not for use: call `States.from_arrays` or `States.of`."""
        raise TypeError("Make States with States.from_arrays(rules, marbles, player) or States.of(games).")

    @classmethod
    def _around(cls, rules: Rules, games: np.ndarray) -> States:
        """States on these GAME records, which nobody may change afterwards."""
        states = cls.__new__(cls)
        states._rules, states._games = rules, games
        return states

    @classmethod
    def from_arrays(cls, rules: Rules, marbles: Any, player: Any, roll: Any = 0) -> States:
        """Positions from arrays, which are checked and copied.

        Args:
            rules: The rules.
            marbles: Integers [n, players, marbles]: each player's holes in its own numbering, in any order.
            player: Who is to move: [n], or one number for all.
            roll: The die, or 0 before it is cast: [n], or one number for all.

        Raises:
            InputError: A shape is wrong, or a position cannot exist. The message names the row.
        """
        return cls._around(require_rules(rules), checked_positions(rules, marbles, player, roll))

    @classmethod
    def of(cls, games: Game | Iterable[Game]) -> States:
        """The positions of `games`, one `Game` or several, each with its die as it lies.

        Raises:
            InputError: There is no game, or their rules differ.
        """
        listed = _alike("States.of", games, Game)
        return cls._around(listed[0].rules, kernels.positions_of(concatenated([game._record for game in listed])))

    @classmethod
    def concatenate(cls, parts: Iterable[States]) -> States:
        """The positions of several `parts`, one after another.

        Raises:
            InputError: There is no part, or their rules differ.
        """
        listed = _alike("States.concatenate", parts, States)
        return cls._around(listed[0].rules, concatenated([part._games for part in listed]))

    @property
    def rules(self) -> Rules:
        """The rules of all these positions."""
        return self._rules

    @property
    def marbles(self) -> np.ndarray:
        """int64 [n, players, marbles]: each player's holes, sorted, in its own numbering."""
        return self._games["marbles"][:, : self._rules.players, : self._rules.marbles].astype(np.int64)

    @property
    def player(self) -> np.ndarray:
        """int64 [n]: who is to roll or to move. Its side is `player % rules.sides`."""
        return self._games["player"].astype(np.int64)

    @property
    def roll(self) -> np.ndarray:
        """int64 [n]: the die, or 0 before it is cast and once the game is over."""
        return self._games["roll"].astype(np.int64)

    @property
    def winner(self) -> np.ndarray:
        """int64 [n]: the side that has won, or -1."""
        return self._games["winner"].astype(np.int64)

    def rewards(self) -> np.ndarray:
        """float64 [n, players]: 1 for each winner, and the losers share the opposite. Zeros until a game is over."""
        return PLAIN_STEPS.rewards(self._rules, self._games, self._games)

    def keys(self) -> np.ndarray:
        """Bytes [n], equal exactly when the marbles, the player and the roll are: for `np.unique` and dict keys."""
        return kernels.position_keys(self._games)

    def game(self, index: int, seed: int | None = None) -> Game:
        """The position at `index` as a `Game`, whose dice come from `seed`. It casts the die if that is still to do.

        Raises:
            InputError: There is no such row.
        """
        row = whole_number("index", index, -len(self), len(self) - 1)
        return Game._at_position(self._rules, self[row]._games, seed)

    def with_roll(self, roll: Any) -> States:
        """These positions with the die cast, in place of any that they had.

        Args:
            roll: From 1 to 6: one die for all, or [n].

        Raises:
            InputError: A die is not from 1 to 6. The message names the row.
        """
        return self._with_rolls(1, one_for_each("roll", roll, len(self), 1, 6))

    def with_every_roll(self) -> States:
        """Each position six times, once for each die: row `6 * i + die - 1` is position `i` with `die`."""
        return self._with_rolls(6, np.tile(np.arange(1, 7), len(self)))

    def _with_rolls(self, copies: int, rolls: np.ndarray) -> States:
        rolled = np.empty(len(rolls), GAME)
        kernels.show_rolls(tables_for(self._rules), self._games, copies, rolls, rolled)
        return self._around(self._rules, rolled)

    def before_roll(self) -> States:
        """These positions without their die: roll 0."""
        games = copy_of(self._games)
        games["roll"] = games["legal"] = 0
        return self._around(self._rules, games)

    def action_masks(self) -> np.ndarray:
        """int8 [n, actions]: 1 for each legal action. All zeros before the roll, and where it must be passed."""
        return masks_of(self._rules, self._games)

    def after(self, actions: Any) -> States:
        """The afterstates: each position once its action is played, with roll 0.

        Args:
            actions: Integers [n]: a legal action for each position, or `PASS` where there is none.

        Raises:
            InputError: A die is not cast, or `actions` is not such an array.
            IllegalMoveError: An action is illegal. The message names the row.
        """
        checked, games = self._legal_actions(actions), copy_of(self._games)
        kernels.use_rolls(tables_for(self._rules), games, checked)
        return self._around(self._rules, games)

    def moves(self, actions: Any) -> Moves:
        """What each of `actions` does: which marble goes where, and whom it hits. Takes and raises as `after` does."""
        checked, described = self._legal_actions(actions), np.empty((kernels.MOVE_FIELDS, len(self)), np.int16)
        kernels.describe_moves(tables_for(self._rules), self._games, checked, described)
        return Moves(*described)

    def successors(self) -> tuple[np.ndarray, np.ndarray, States]:
        """Every legal move of every position, or its pass where it has none, by position and then by action.

        Returns:
            `parent`, `action` and `children`, each of length m: the row that a move is made in, its action or
            `PASS`, and its afterstate with roll 0. Every row is the parent of at least one child.
            `ValuePlayer.successor_values` also values them, and picks the best of each parent.

        Raises:
            InputError: A die is not cast. The message names the row.
        """
        self._require_rolled()
        count = kernels.count_successors(self._games)
        parent, action, children = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, GAME)
        kernels.list_successors(tables_for(self._rules), self._games, parent, action, children)
        return parent, action, self._around(self._rules, children)

    def observe(
        self, observation: str | Observation = DEFAULT_OBSERVATION, player: Any = None, out: np.ndarray | None = None
    ) -> np.ndarray:
        """float32 [n, size]: the positions as an environment shows them. Before the roll, the die's part is zero.

        Args:
            observation: One of `OBSERVATION_NAMES`, which `observation_layout` describes. Or an `Observation` of your
                own, which gives [n, *shape].
            player: Who looks: one number, or [n]. By default each position's player to move.
            out: A writable, C-contiguous float32 array [n, size] to fill and return, in place of a new one.

        Raises:
            InputError: An argument is not as described.
        """
        wanted, games, observer = checked_observation(observation), self._games, MOVER
        if player is not None:
            games, observer = copy_of(games), SEAT
            games["seat"] = one_for_each("player", player, len(self), 0, self._rules.players - 1)
        if out is not None:
            _require_output(out, (len(self), *observation_shape(self._rules, wanted)))
        return observed(self._rules, games, wanted, observer, out)

    def _require_rolled(self) -> None:
        if (row := kernels.first_unrolled(self._games)) >= 0:
            raise InputError(f"The die of row {row} is not cast. Call with_roll() first.")

    def _legal_actions(self, actions: Any) -> np.ndarray:
        checked = action_array(actions, len(self), self._rules.num_actions, PASS, "row")
        if (row := kernels.first_illegal(self._games, checked)) >= 0:
            self._require_rolled()
            raise illegal_action_error(self.game(row, 0), int(checked[row]), f" in row {row}")
        return checked

    def _unfinished_rows(self) -> np.ndarray:
        return np.flatnonzero(self._games["winner"] == NOBODY)

    def __len__(self) -> int:
        return len(self._games)

    def __getitem__(self, rows: Any) -> States:
        if isinstance(rows, slice) and rows.step is None:
            return self._around(self._rules, self._games[rows])
        index = np.arange(len(self))[rows] if isinstance(rows, slice) else np.asarray(rows)
        if index.dtype == bool and index.shape == (len(self),):
            index = np.flatnonzero(index)
        if isinstance(rows, tuple) or index.ndim > 1 or (index.size and index.dtype.kind not in "iu"):
            raise IndexError(
                f"States take an index, a slice, a mask of {len(self)} bools or an array of indices, not {shown(rows)}."
            )
        return self._around(self._rules, self._games.take(index.reshape(-1).astype(np.intp, copy=False)))

    def __iter__(self) -> Iterator[States]:
        return (self[row : row + 1] for row in range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, States) and self._rules == other._rules and np.array_equal(self.keys(), other.keys())

    def __hash__(self) -> int:
        return hash((self._rules, self.keys().tobytes()))

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError("States are not an array of numbers. Use states.observe() or states.marbles.")

    def __deepcopy__(self, memo: object) -> States:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return States.from_arrays, (self._rules, self.marbles.astype(np.uint8), self.player, self.roll)

    def __repr__(self) -> str:
        if len(self) != 1:
            return f"<{len(self):,} States of {self._rules!r}>"
        return f"States.from_arrays({self._rules!r}, {self.marbles.tolist()}, {self.player[0]}, {self.roll[0]})"


def observe(game: Game, observation: str | Observation = DEFAULT_OBSERVATION) -> np.ndarray:
    """float32 [size]: what an environment shows the player to move.

    Args:
        game: The game. For many at once, use `States.observe`.
        observation: One of `OBSERVATION_NAMES`, which `observation_layout` describes, or an `Observation`.

    Raises:
        InputError: The observation is unknown.
    """
    try:  # the quick way, which knows only the exact names of the built-in ones
        return game._observe(game._bytes[_PLAYER], observation)  # type: ignore[arg-type]
    except (KeyError, TypeError):
        pass
    return States.of(game).observe(observation)[0]


def observed(
    rules: Rules,
    games: np.ndarray,
    observation: str | Observation,
    observer: int = MOVER,
    out: np.ndarray | SpareMemory | None = None,
    threads: int = 1,
) -> np.ndarray:
    """As `observations_of`, for a user's observation too."""
    if isinstance(observation, str):
        return observations_of(rules, games, observation, observer, out, threads)
    players = np.full(len(games), observer if observer >= 0 else games["player" if observer == MOVER else "seat"], int)
    label, states = f'The observation "{observation}"', States._around(rules, kernels.positions_of(games))
    found = checked_answer(label, observation.write, states, players, observation.shape, np.float32)
    if isinstance(out, np.ndarray):
        out[:] = found
        return out
    return found


def checked_answer(
    label: str, hook: Callable[..., Any], states: States, argument: np.ndarray, shape: tuple[int, ...], kind: type
) -> np.ndarray:
    """`hook(states, argument)` as a new array of that `kind`. Each row must be finite numbers of that `shape`."""
    if not len(states):
        return np.empty((0, *shape), kind)
    try:  # `blamed` would slow each step
        returned = hook(states, argument)
        answer = np.asarray(returned)
    except MemoryError:
        raise
    except USER_FAULTS as error:
        given = f"two arguments: {len(states):,} States, and an array with a number for each"
        raise InputError(f"{label} {raised(error)}. It was given {given}.") from error
    if answer.shape != (len(states), *shape) or answer.dtype.kind not in "biuf":
        found = f"{answer.dtype} {answer.shape}" if answer.ndim else shown(returned)
        raise InputError(
            f"{label} must return numbers of shape {(len(states), *shape)} for {len(states):,} positions, but "
            f"returned {found}."
        )
    numbers: np.ndarray = answer.astype(kind, order="C")
    if not np.isfinite(numbers).all():
        row = int(np.isfinite(numbers).reshape(len(states), -1).all(axis=1).argmin())
        raise InputError(f"{label} returned NaN or infinity for {states[row]!r} and {argument[row]}.")
    return numbers


def _alike(function: str, given: Any, kind: Any) -> list[Any]:
    """`given` as a list: one or several objects of the type `kind`, which must all have the same rules."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, kind) else [given]
    if not listed:
        raise InputError(f"{function} needs at least one {kind.__name__}, to know the rules.")
    for row, item in enumerate(listed):
        if not isinstance(item, kind):
            raise InputError(f"{function} takes objects of type {kind.__name__}, but row {row} is {shown(item)}.")
        if item.rules is not listed[0].rules and item.rules != listed[0].rules:
            raise InputError(
                f"{function} needs one set of rules, but row {row} has {item.rules!r}, not {listed[0].rules!r}."
            )
    return listed


def _require_output(out: object, shape: tuple[int, ...]) -> None:
    if not (isinstance(out, np.ndarray) and out.dtype == np.float32 and out.shape == shape and out.flags.carray):
        found = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else shown(out)
        raise InputError(f"out must be a writable, C-contiguous float32 array of shape {shape}, not {found}.")


def require_states(states: object, rules: Rules | None = None) -> States:
    if not isinstance(states, States):
        raise InputError(f"states must be States, such as States.of(game) or batch.states, not {shown(states)}.")
    if rules is not None and states.rules != rules:
        raise InputError(f"The states are of {states.rules!r}, which does not fit {rules!r}.")
    return states


def require_unfinished(states: States) -> States:
    if (over := states.winner != NOBODY).any():
        where = f" in row {over.argmax()}" if len(states) > 1 else ""
        raise InputError(f"The position{where} is a finished game. Begin from one in which nobody has won.")
    return states


def illegal_action_error(game: Game, action: int, where: str = "") -> IllegalMoveError:
    legal = [move.action for move in game.legal_moves()]
    allowed = f"the mask allows {legal}" if legal else "only PASS can be played"
    played = "PASS" if action == PASS else f"Action {action}"
    return IllegalMoveError(f"{played} is illegal{where}; {allowed}. Position: {game!r}")
