"""One game, roll by roll, for people and for search."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .board import Board
from .engine import games as kernels
from .engine.dice import keys_for, with_other_dice
from .engine.layout import GAME, MAX_MARBLES, MAX_PLAYERS, NOBODY, PASS, copy_of, field_offset
from .engine.loop import NO_LIMIT, ROLLS
from .engine.numba_private import machine_code
from .engine.tables import tables_for
from .observations import OBSERVATIONS, observation_size
from .positions import checked_position
from .render import draw_svg, draw_text
from .rules import Rules, members, rules_or_default
from .util.checks import IllegalMoveError, InputError, shown, whole_number

_MARBLES, _PLAYER, _OWNER, _ROLL, _WINNER = map(field_offset, ("marbles", "player", "owner", "roll", "winner"))
_ALL_MARBLES = slice(_MARBLES, _MARBLES + MAX_PLAYERS * MAX_MARBLES)
_LEGAL, _TURNS = field_offset("legal") // 4, field_offset("turns") // 4
_NO_WINNER = NOBODY & 0xFF
_LIVE = "This is an environment's live game. Move with the environment's step(), or play on game.copy()."


class Move(NamedTuple):
    """A legal move. Holes are in the numbering of `owner`.

    Attributes:
        action: Its number in the action space.
        owner: The player whose marble moves. It is the mover, or in a team game perhaps its partner.
        source: The hole that the marble leaves.
        target: The hole that it lands on.
        path: The holes that it steps on, ending with the target.
        aggravates: The player whose marble it sends to Base, or None.
    """

    action: int
    owner: int
    source: int
    target: int
    path: tuple[int, ...]
    aggravates: int | None


class Game:
    """A game in progress, with the die already cast for the player to move.

    `print(game)` draws the board, a notebook shows it as a picture, and `repr(game)` is a `from_position` call.

    A copy of a game that comes from an environment or a batch never knows the dice to come there. Each copy has its
    own, be it made by `copy`, `child`, `copy.deepcopy` or pickle.

    Args:
        rules: The rules; by default four players.
        seed: Fixes who begins and all the dice. By default they are unpredictable.

    Raises:
        InputError: `rules` is not a `Rules`, or `seed` is not a whole number of at least 0.
    """

    _copies: int | None = None  # the number of copies so far, for a game whose copies must not know its dice
    _is_live = False  # whether it is an environment's own, on which only that may play

    def __init__(self, rules: Rules | None = None, seed: int | None = None) -> None:
        rules = rules_or_default(rules)
        self._attach(_shared(rules), kernels.new_games(rules, keys_for(seed)).tobytes())

    @classmethod
    def from_position(
        cls, rules: Rules, marbles: Sequence[Sequence[int]], player: int, roll: int, seed: int | None = None
    ) -> Game:
        """A game at the given position.

        Args:
            rules: The rules.
            marbles: For each player its holes, in its own numbering and in any order.
            player: Who is to move.
            roll: The die that it has cast, from 1 to 6.
            seed: Fixes the dice to come.

        Raises:
            InputError: The position cannot exist. The message says why.
        """
        rules = rules_or_default(rules)
        return cls._at_position(rules, checked_position(rules, marbles, player, roll), seed)

    @property
    def rules(self) -> Rules:
        """The rules of this game."""
        return self._shared.rules

    @property
    def marbles(self) -> list[list[int]]:
        """For each player its holes, sorted, in its own numbering."""
        rules = self._shared.rules
        starts = range(_MARBLES, _MARBLES + rules.players * MAX_MARBLES, MAX_MARBLES)
        return [list(self._bytes[start : start + rules.marbles]) for start in starts]

    @property
    def player(self) -> int:
        """Who is to move."""
        return self._bytes[_PLAYER]

    @property
    def owner(self) -> int:
        """Whose marbles the player to move moves: its own, or in a team game a partner's once its own are Home."""
        return self._bytes[_OWNER]

    @property
    def roll(self) -> int:
        """The die to be used, or 0 once the game is over."""
        return self._bytes[_ROLL]

    @property
    def winners(self) -> tuple[int, ...]:
        """Empty until the game is over; then the winner, or the players of the winning team."""
        side = self._bytes[_WINNER]
        return () if side == _NO_WINNER else members(self._shared.rules, side)

    def key(self) -> bytes:
        """Equal for two games exactly when their marbles, player and roll are. It is the same as in `States.keys`."""
        memory = self._bytes
        return bytes(memory[_ALL_MARBLES]) + bytes((memory[_ROLL], memory[_PLAYER] + 1))

    def legal_moves(self) -> list[Move]:
        """The moves for this roll, by action. With none, call `pass_roll`."""
        shared, moves = self._shared, []
        for action in shared.actions[self._words[_LEGAL]]:
            moves.append(shared.moves[shared.move_code(shared.tables, self._record, action)])
        return moves

    def action_mask(self) -> np.ndarray:
        """int8 [actions]: 1 for each legal action."""
        return self._shared.masks[self._words[_LEGAL]].copy()

    def play(self, move: Move) -> None:
        """Make `move`, one of `legal_moves()`, and cast the next die.

        Raises:
            IllegalMoveError: It is not one of them. The game is unchanged.
            InputError: It is the live game of a PettingZoo view.
        """
        if self._is_live:
            raise InputError(_LIVE)
        action = self._action_of(move)
        if action is None:
            fault = "cannot be played" if isinstance(move, Move) else "is not a Move, and play() takes nothing else"
            raise IllegalMoveError(f"{shown(move)} {fault}. {self._what_to_do()}")
        self._advance(action, ROLLS, NO_LIMIT)

    def pass_roll(self) -> None:
        """Give up a roll that cannot be used, and cast the next die.

        Raises:
            IllegalMoveError: There is a legal move, or the game is over. The game is unchanged.
            InputError: It is the live game of a PettingZoo view.
        """
        if self._is_live:
            raise InputError(_LIVE)
        if self._words[_LEGAL] or not self._bytes[_ROLL]:
            raise IllegalMoveError(f"This roll cannot be passed. {self._what_to_do()}")
        self._advance(PASS, ROLLS, NO_LIMIT)

    def child(self, move: Move | int, roll: int) -> Game:
        """A new game: this one after a move, with the next die chosen. This game is unchanged.

        If the child is played on, it has dice of its own, so a search cannot learn this game's.

        Args:
            move: One of `legal_moves()`, its action, or `PASS` if there is none.
            roll: The next die, from 1 to 6. A move that wins leaves it unused.

        Raises:
            IllegalMoveError: The move is illegal, or the game is over.
            InputError: `move` is no move or action, or `roll` is no die.
        """
        shared = self._shared
        if type(roll) is not int or not 1 <= roll <= 6:
            roll = whole_number("roll", roll, 1, 6)
        if isinstance(move, Move):
            action = self._action_of(move)
        else:
            action = move if type(move) is int else whole_number("move, if it is not a Move,", move, PASS)
            allowed = shared.actions[self._words[_LEGAL]] or ((PASS,) if self._bytes[_ROLL] else ())
            action = action if action in allowed else None
        if action is None:
            played = "PASS" if str(move) == str(PASS) else shown(move)
            raise IllegalMoveError(f"{played} cannot be played. {self._what_to_do('take the child of PASS')}")
        child = Game.__new__(Game)
        child._attach(shared, self._bytes)
        shared.become_child(shared.tables, child._record, action, roll)
        return child

    def copy(self, seed: int | None = None) -> Game:
        """This position and roll with fresh dice to come, which `seed` fixes.

        They are not those of a game that began with that seed. `copy.deepcopy` keeps the dice of a game that you made
        yourself.
        """
        record = copy_of(self._record)
        record["key"], record["rolled"] = keys_for(seed), 0
        return self._from_record(self.rules, with_other_dice(record, 0))

    def __getstate__(self) -> tuple[Rules, bytes, int | None]:
        if self._copies is None:
            return self.rules, bytes(self._bytes), None
        self._copies += 1
        return self.rules, with_other_dice(self._record, self._copies).tobytes(), 0

    def __setstate__(self, state: Any) -> None:
        rules, record, self._copies = state
        self._attach(_shared(rules), record)

    def __repr__(self) -> str:
        return (
            f"Game.from_position({self.rules!r}, marbles={self.marbles}, player={self.player}, roll={self.roll or 1})"
        )

    def __str__(self) -> str:
        return draw_text(self)

    def _repr_svg_(self) -> str:
        return draw_svg(self)

    def _attach(self, shared: _Shared, record: bytes | bytearray) -> None:
        self._shared = shared
        # Three views of the same memory: Python reads bytes and words far faster than record fields.
        self._bytes = memory = bytearray(record)
        self._words = memoryview(memory).cast("i")
        self._record = np.frombuffer(memory, GAME)

    @classmethod
    def _from_record(cls, rules: Rules, record: np.ndarray) -> Game:
        game = cls.__new__(cls)
        game._attach(_shared(rules), record.tobytes())
        return game

    @classmethod
    def _handed_out(cls, rules: Rules, games: np.ndarray, row: int, number: int) -> Game:
        """A copy of one of an environment's or a batch's games, for a user. Each `number` gives it other dice."""
        game = cls._from_record(rules, with_other_dice(games[row : row + 1], number))
        game._copies = 0
        return game

    @classmethod
    def _at_position(cls, rules: Rules, position: np.ndarray, seed: int | None) -> Game:
        game = cls(rules, seed)
        kernels.move_to_positions(rules, game._record, position)
        return game

    @property
    def _legal(self) -> int:
        return self._words[_LEGAL]

    @property
    def _turns(self) -> int:
        return self._words[_TURNS]

    def _observe(self, observer: int, observation: str) -> np.ndarray:
        write, tables, size = self._shared.observers[observation]
        out = np.empty(size, np.float32)
        write(tables, self._record, observer, out)
        return out

    def _move(self, action: int) -> Move:
        shared = self._shared
        return shared.moves[shared.move_code(shared.tables, self._record, action)]

    def _action_of(self, move: object) -> int | None:
        """The action of `move` if it is one of the legal moves."""
        if isinstance(move, Move) and move.action in self._shared.actions[self._words[_LEGAL]]:
            action = int(move.action)
            if move == self._move(action):
                return action
        return None

    def _advance(self, action: int, asked_about: int, max_turns: int) -> int:
        """Play a legal action or PASS. Returns the bits of the actions that are legal afterwards."""
        shared = self._shared
        return shared.advance(shared.tables, self._record, action, asked_about, max_turns)

    def _what_to_do(self, to_pass: str = "call pass_roll()") -> str:
        """The end of an error about an illegal move."""
        if self.winners:
            return "The game is over."
        moves = self.legal_moves()
        listed = ", ".join(f"{move.source} to {move.target}" for move in moves)
        listed += f" (actions {[move.action for move in moves]})"
        advice = f"must play one of legal_moves(): {listed}" if moves else f"has no move: {to_pass}"
        return f"Player {self.player} rolled {self.roll} and {advice}."


class _Memo(dict):
    """A function's results by argument. Looking one up is quicker than calling a cached function."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> Any:
        self[key] = value = self._function(key)
        return value


class _Shared:
    """What the games of one set of rules share, so that Python does little for each move."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.tables = rules, tables_for(rules)
        self.actions, self.masks = _Memo(self._actions), _Memo(self._mask)  # by the bits of the legal actions
        self.moves, self.observers = _Memo(self._move), _Memo(self._observer)

    def _machine_code(self, kernel: Any, *arguments: Any) -> Any:
        return machine_code(kernel, self.tables, np.zeros(1, GAME), *arguments)

    @functools.cached_property
    def advance(self) -> Any:
        return self._machine_code(kernels.advance_one, 0, 0, 0)

    @functools.cached_property
    def become_child(self) -> Any:
        return self._machine_code(kernels.become_child, 0, 0)

    @functools.cached_property
    def move_code(self) -> Any:
        return self._machine_code(kernels.move_code, 0)

    def _observer(self, observation: str) -> tuple[Any, np.ndarray, int]:
        definition, size = OBSERVATIONS[observation], observation_size(self.rules, observation)
        write = self._machine_code(definition.writer.one, 0, np.empty(size, np.float32))
        return write, definition.tables(self.rules), size

    def _actions(self, legal: int) -> tuple[int, ...]:
        return tuple(action for action in range(legal.bit_length()) if legal >> action & 1)

    def _mask(self, legal: int) -> np.ndarray:
        return (legal >> np.arange(self.rules.num_actions) & 1).astype(np.int8)

    def _move(self, code: int) -> Move:
        action, owner, source, roll, victim = code.to_bytes(5, "little")
        path = dict(Board(self.rules).paths(source, roll))[action % (self.rules.arms + 1)]
        return Move(action, owner, source, path[-1], path, victim - 1 if victim else None)


_shared = functools.lru_cache(maxsize=64)(_Shared)
