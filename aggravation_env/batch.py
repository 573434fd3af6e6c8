"""Many games in arrays, every seat driven by the caller: for self-play."""

from __future__ import annotations

from typing import Any

import numpy as np

from .checks import MAX_BATCH, IllegalMoveError, action_array, flag, whole_number
from .engine.buffers import Buffers
from .engine.dice import keys_for
from .engine.kernels import advance_batch, choose_randomly, deal_games, first_illegal
from .engine.layout import GAME, NO_ACTION
from .engine.observations import DEFAULT_OBSERVATION, observation_code
from .engine.tables import tables_for
from .engine.threads import in_slices, thread_count
from .engine.views import masks_of, observations_of
from .game import Game
from .rules import Rules, require_rules


class GameBatch:
    """`size` games, each waiting for a move. Game `i` takes `seed + i`.

    Unusable rolls are passed, and a game that ends is dealt again, so every game always has a legal
    action. With `skip_forced`, so are moves that offer no choice, after each player's first.
    """

    def __init__(
        self,
        rules: Rules | None = None,
        size: int = 1024,
        seed: int | None = None,
        *,
        skip_forced: bool = False,
        threads: int = 1,
    ) -> None:
        self.rules = Rules() if rules is None else require_rules(rules)
        self._skip_forced = flag("skip_forced", skip_forced)
        self._threads = thread_count(threads)
        self._games = np.zeros(whole_number("size", size, 1, MAX_BATCH), GAME)
        self._buffers = Buffers()
        self.reset(seed)

    def __len__(self) -> int:
        return len(self._games)

    def reset(self, seed: int | None = None) -> None:
        """Deal every game again."""
        self._games["key"] = keys_for(seed, len(self))
        deal_games(tables_for(self.rules), self._games, False)
        self._advance(np.full(len(self), NO_ACTION, np.int64))

    @property
    def marbles(self) -> np.ndarray:
        """Holes by game, player and marble: sorted, in each player's own numbering."""
        return self._games["marbles"][:, : self.rules.players, : self.rules.marbles].astype(np.int64)

    @property
    def player(self) -> np.ndarray:
        return self._games["player"].astype(np.int64)

    @property
    def roll(self) -> np.ndarray:
        return self._games["roll"].astype(np.int64)

    def observe(self, observation: str = DEFAULT_OBSERVATION) -> np.ndarray:
        """A row for each game, as its player to move sees it."""
        return observations_of(self.rules, self._games, observation_code(observation), self._threads, self._buffers)

    def action_masks(self) -> np.ndarray:
        return masks_of(self.rules, self._games, self._threads)

    def random_actions(self) -> np.ndarray:
        """A uniformly random legal action for each game, from a stream apart from its dice."""
        actions = np.empty(len(self), np.int64)
        in_slices(lambda rows: choose_randomly(self._games[rows], actions[rows]), len(self), self._threads)
        return actions

    def step(self, actions: Any) -> np.ndarray:
        """Play one action in each game. Returns the side that has just won each, or -1.

        If any action is illegal, no game changes.
        """
        checked = action_array(actions, len(self), self.rules.num_actions)
        row = first_illegal(self._games, checked)
        if row >= 0:
            raise illegal_action_error(self.game(row), int(checked[row]), f" in game {row}")
        return self._advance(checked)

    def _advance(self, actions: np.ndarray) -> np.ndarray:
        tables, games, winners = tables_for(self.rules), self._games, np.empty(len(self), np.int8)
        in_slices(
            lambda rows: advance_batch(tables, games[rows], actions[rows], self._skip_forced, winners[rows]),
            len(self),
            self._threads,
        )
        return winners

    def game(self, index: int) -> Game:
        """A copy of one game, dice included."""
        return Game._from_state(self.rules, self._games[whole_number("index", index, 0, len(self) - 1)])


def illegal_action_error(game: Game, action: int, where: str = "") -> IllegalMoveError:
    legal = [move.action for move in game.legal_moves()]
    return IllegalMoveError(f"Action {action} is illegal{where}; the mask allows {legal}. Position: {game!r}")
