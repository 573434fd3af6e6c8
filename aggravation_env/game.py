"""One game, roll by roll, for people and for search."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .board import Board
from .checks import IllegalMoveError, shown
from .engine.dice import keys_for
from .engine.kernels import NO_TURNS, advance_one, deal_games, observe_one
from .engine.layout import GAME, MAX_MARBLES, NO_ACTION, NOBODY, field_offset
from .engine.observations import (
    DEFAULT_OBSERVATION,
    OBSERVATIONS,
    observation_code,
    observation_size,
    tables_to_show,
)
from .engine.tables import tables_for
from .position import set_position
from .rules import Rules, members, require_rules

_MARBLES, _PLAYER, _OWNER, _ROLL, _WINNER = map(field_offset, ("marbles", "player", "owner", "roll", "winner"))
_KINDS = {name: kind for kind, name in enumerate(OBSERVATIONS)}
_LEGAL, _TURNS = field_offset("legal") // 4, field_offset("turns") // 4


class Move(NamedTuple):
    """A legal move. Holes are in the numbering of `owner`, whose marble moves."""

    action: int
    owner: int
    source: int
    target: int
    path: tuple[int, ...]
    aggravates: int | None


# A move that hits nobody; and for each other player its hole, its bytes in a game, and the move that hits it.
_Outcomes = tuple[Move, list[tuple[int, int, int, Move]]]


class _Lookup:
    """What the games of one set of rules share, so that Python does little for each move."""

    def __init__(self, rules: Rules) -> None:
        self.board = Board(rules)
        self.routes = rules.arms + 1
        self.tables = tables_for(rules)
        self.view = functools.cache(self._view)
        self.actions = functools.cache(self._actions)
        self.mask = functools.cache(self._mask)
        self.move = functools.cache(self._move)

    def _view(self, kind: int) -> tuple[np.ndarray, int]:
        return tables_to_show(self.board.rules, kind), observation_size(self.board.rules, kind)

    def _actions(self, legal: int) -> tuple[int, ...]:
        return tuple(action for action in range(legal.bit_length()) if legal >> action & 1)

    def _mask(self, legal: int) -> np.ndarray:
        return (legal >> np.arange(self.board.rules.num_actions) & 1).astype(np.int8)

    def _move(self, action: int, owner: int, source: int, roll: int) -> _Outcomes:
        path = dict(self.board.paths(source, roll))[action % self.routes]
        move = Move(action, owner, source, path[-1], path, None)
        seen_by = self.tables[0]["seen_by"][owner, path[-1]].tolist()
        return move, [
            (
                hole,
                _MARBLES + other * MAX_MARBLES,
                _MARBLES + (other + 1) * MAX_MARBLES,
                move._replace(aggravates=other),
            )
            for other, hole in enumerate(seen_by)
            if hole >= 0
        ]


_lookup = functools.lru_cache(maxsize=64)(_Lookup)


class Game:
    """A game in progress, with the die already cast for the player to move."""

    def __init__(self, rules: Rules | None = None, seed: int | None = None) -> None:
        self._attach(Rules() if rules is None else require_rules(rules), bytes(GAME.itemsize))
        self._state["key"] = keys_for(seed)
        deal_games(self._tables, self._state, False)

    def _attach(self, rules: Rules, state: bytes) -> None:
        self._rules = rules
        self._lookup = _lookup(rules)
        self._tables = self._lookup.tables
        # Three views of the same memory: Python reads bytes and words far faster than record fields.
        self._bytes = bytearray(state)
        self._words = memoryview(self._bytes).cast("i")
        self._state = np.frombuffer(self._bytes, GAME)
        # The last legal moves and the state that they were for, so that `play` need not work them out again.
        self._offered: tuple[list[Move], bytearray | None] = [], None

    @classmethod
    def _from_state(cls, rules: Rules, state: np.ndarray) -> Game:
        game = cls.__new__(cls)
        game._attach(rules, state.tobytes())
        return game

    @classmethod
    def from_position(
        cls, rules: Rules, marbles: Sequence[Sequence[int]], player: int, roll: int, seed: int | None = None
    ) -> Game:
        """A game at the given position. `ValueError` says why a position cannot exist."""
        game = cls(rules, seed)
        set_position(game.rules, game._state, marbles, player, roll)
        return game

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def marbles(self) -> list[list[int]]:
        """For each player its holes, sorted, in its own numbering."""
        starts = range(_MARBLES, _MARBLES + self._rules.players * MAX_MARBLES, MAX_MARBLES)
        return [list(self._bytes[start : start + self._rules.marbles]) for start in starts]

    @property
    def player(self) -> int:
        return self._bytes[_PLAYER]

    @property
    def roll(self) -> int:
        """The die to be used, or 0 once the game is over."""
        return self._bytes[_ROLL]

    @property
    def winners(self) -> tuple[int, ...]:
        """Empty until the game is over; then the winner, or the players of the winning team."""
        side = self._bytes[_WINNER]
        return () if side == NOBODY & 0xFF else members(self._rules, side)

    @property
    def _legal(self) -> int:
        return self._words[_LEGAL]

    @property
    def _turns(self) -> int:
        return self._words[_TURNS]

    def legal_moves(self) -> list[Move]:
        """The moves for this roll, by action. With none, call `pass_roll`."""
        legal = self._words[_LEGAL]
        if not legal:
            return []
        self._offered = [*map(self._move, self._lookup.actions(legal))], self._bytes[:]
        return self._offered[0][:]

    def action_mask(self) -> np.ndarray:
        """An int8 array with a 1 for each legal action."""
        return self._lookup.mask(self._words[_LEGAL]).copy()

    def _observe(self, observer: int, kind: int) -> np.ndarray:
        tables, size = self._lookup.view(kind)
        out = np.empty(size, np.float32)
        observe_one(tables, self._state, observer, kind, out)
        return out

    def _move(self, action: int) -> Move:
        state, lookup = self._bytes, self._lookup
        owner = state[_OWNER]
        source = state[_MARBLES + owner * MAX_MARBLES + action // lookup.routes]
        move, others = lookup.move(action, owner, source, state[_ROLL])
        for hole, start, end, hit in others:
            if state.find(hole, start, end) >= 0:
                return hit
        return move

    def _action_of(self, move: object) -> int | None:
        """The action of `move` if it is one of the legal moves."""
        moves, state = self._offered
        if state == self._bytes:
            for offered in moves:
                if offered is move:
                    return offered.action
        if isinstance(move, Move) and move.action in self._lookup.actions(self._words[_LEGAL]):
            action = int(move.action)
            if move == self._move(action):
                return action
        return None

    def play(self, move: Move) -> None:
        """Make one of `legal_moves()` and cast the next die."""
        action = self._action_of(move)
        if action is None:
            raise IllegalMoveError(f"{shown(move)} cannot be played. {self._what_to_do()}")
        advance_one(self._tables, self._state, action, False, NO_TURNS)

    def pass_roll(self) -> None:
        """Give up a roll that cannot be used, and cast the next die."""
        if self._words[_LEGAL] or not self._bytes[_ROLL]:
            raise IllegalMoveError(f"This roll cannot be passed. {self._what_to_do()}")
        advance_one(self._tables, self._state, NO_ACTION, False, NO_TURNS)

    def _what_to_do(self) -> str:
        if self.winners:
            return "The game is over."
        moves = ", ".join(f"{move.source} to {move.target}" for move in self.legal_moves())
        advice = f"must play one of legal_moves(): {moves}" if moves else "has no move: call pass_roll()"
        return f"Player {self.player} rolled {self.roll} and {advice}."

    def copy(self, seed: int | None = None) -> Game:
        """This position and roll with fresh dice to come, for search. `copy.deepcopy` keeps the dice."""
        game = self._from_state(self._rules, self._state)
        game._state["key"], game._state["rolled"] = keys_for(seed), 0
        game._state["choices"] = ~game._state["key"]
        return game

    def __getstate__(self) -> tuple[Rules, bytes]:
        return self._rules, bytes(self._bytes)

    def __setstate__(self, state: Any) -> None:
        self._attach(*state)

    def __repr__(self) -> str:
        return (
            f"Game.from_position({self._rules!r}, marbles={self.marbles}, player={self.player}, roll={self.roll or 1})"
        )

    def __str__(self) -> str:
        from .render.text import draw_text

        return draw_text(self)

    def _repr_svg_(self) -> str:
        from .render.svg import draw_svg

        return draw_svg(self)


def observe(game: Game, observation: str = DEFAULT_OBSERVATION) -> np.ndarray:
    """What an environment shows the player to move: "holes", "board" or "moves"."""
    try:
        kind = _KINDS[observation]
    except (KeyError, TypeError):
        kind = observation_code(observation)
    return game._observe(game._bytes[_PLAYER], kind)
