"""Many games in arrays, every seat played by the caller: for self-play."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .engine.dice import keys_of
from .engine.games import advance_batch, choose_randomly, move_to_positions, new_games
from .engine.layout import GAME, NOBODY, PASS, copy_of
from .engine.loop import ROLLS, RollLog
from .engine.positions import first_illegal, positions_of
from .engine.tables import tables_for
from .game import Game
from .observations import DEFAULT_OBSERVATION, Observation, SpareMemory, checked_observation, masks_of
from .own_reward import OwnReward, games_in
from .positions import require_all, restored, saved
from .rules import Rules, rules_or_default
from .states import States, illegal_action_error, observed, require_states, require_unfinished
from .stepping import RewardFunction, StepOptions
from .util.checks import MAX_BATCH, InputError, action_array, flag, whole_number
from .util.pickling import OwnsArrays
from .util.seeds import Seeds, game_seeds
from .util.threads import GamesLock, exclusive, in_slices, thread_count

_NO_ACTIONS, _NO_GAMES = np.empty(0, np.int64), np.empty(0, GAME)


class BatchStep(NamedTuple):
    """What one `GameBatch.play` did.

    Attributes:
        rewards: float64 [n, players]: every player's reward for this step, as the environments give it. A
            win is worth 1 and the losers share the opposite; before that there are only shaping and your own `reward`.
        terminated: bool [n]: whether the game was won.
        truncated: bool [n]: whether it reached `max_cycles` instead.
        states: Each game's next decision or, if it ended, its last position and not the new game's first.
            `states.observe(name, player)` is a player's last observation.
    """

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    states: States


class GameBatch(OwnsArrays):
    """Many games, each waiting for a move. A game that ends is replaced by a new one in the same step.

    Threads that share a batch wait for each other's calls.

    Args:
        rules: The rules; by default four players. Also an attribute.
        size: The number of games, n.
        seed: One seed, which is spread over the games, or a list with one for each. Game 0 is `Game(rules, seed)`,
            no two seeds share a game, and none depends on `size` or `threads`. By default the dice are unpredictable.
        skip_forced: Play the moves that offer no choice without asking, except each player's first of a game.
        threads: How many threads share the work. More than one seldom pays below 10,000 games.
        shaping: The weight of a reward for each change in a side's lead. It leaves the best policy as it is.
        discount: The learner's discount for each move of a player's own, from 0 to 1. Shaping needs it to stay
            potential-based, and nothing else reads it.
        max_cycles: Truncate a game after this many rounds of the table, but not before its first step.
        skip_passes: Pass unusable rolls without asking, so that every game always has a legal action. With
            False, a step is one roll, and the action for an unusable roll is `PASS`. A value function needs
            that, to learn the positions in which a roll was passed too.
        reward: Your own reward function, as in `StepOptions`. With one, the rolls are played on one thread.

    Raises:
        InputError: An argument is not as described.
    """

    _begins_at: States | None = None  # for the first `reset` only

    def __init__(
        self,
        rules: Rules | None = None,
        size: int = 1024,
        seed: Seeds = None,
        *,
        skip_forced: bool = False,
        threads: int = 1,
        shaping: float = 0.0,
        discount: float = 1.0,
        max_cycles: int | None = None,
        skip_passes: bool = True,
        reward: RewardFunction | None = None,
    ) -> None:
        self.rules = rules_or_default(rules)
        options = StepOptions(skip_forced, shaping, discount, max_cycles, reward)
        self._stepping = options._stepping(self.rules)
        if not flag("skip_passes", skip_passes):
            if skip_forced:
                raise InputError("skip_forced skips passes too, so it does not go with skip_passes=False.")
            self._stepping = dataclasses.replace(self._stepping, asked_about=ROLLS)
        self._threads = thread_count(threads)
        self._size = whole_number("size", size, 1, MAX_BATCH)
        self._reward = None if options.reward is None else OwnReward(options.reward, self.rules, self._size)
        self._memory, self._lock = SpareMemory(), GamesLock()
        self.reset(seed)

    @classmethod
    def from_states(cls, states: States, seed: Seeds = None, **options: Any) -> GameBatch:
        """A batch whose games begin at given positions. The games that follow them begin as usual.

        Args:
            states: One unfinished position for each game. Where the die is not cast, the game casts it.
            seed: As for `GameBatch`. With a list, game `i` has the dice of `states.game(i, seed[i])`.
            **options: The keyword options of `GameBatch`.

        Raises:
            InputError: There is no position, or a game is finished. The message names the row.
        """
        batch = cls.__new__(cls)
        batch._begins_at = require_unfinished(require_states(states))
        batch.__init__(states.rules, len(states), seed, **options)  # type: ignore[misc]
        return batch

    def __len__(self) -> int:
        return self._size

    @exclusive
    def reset(self, seed: Seeds = None) -> None:
        """Begin a new game, from the opening, in every row. `seed` is as when the batch is made."""
        games = new_games(self.rules, keys_of(game_seeds(seed, self._size)))
        if self._begins_at is not None:
            move_to_positions(self.rules, games, self._begins_at._games)
        _, earned = self._advance(games, _NO_ACTIONS, _NO_GAMES)
        self._games, self._begins_at = games, None
        if self._reward:
            self._reward.begin(earned)

    @property
    @exclusive
    def states(self) -> States:
        """The positions as they stand, each with its die cast. Later steps do not change them."""
        return States._around(self.rules, positions_of(self._games))

    @property
    @exclusive
    def marbles(self) -> np.ndarray:
        """int64 [n, players, marbles]: each player's holes, sorted, in its own numbering."""
        return States._around(self.rules, self._games).marbles

    @property
    @exclusive
    def player(self) -> np.ndarray:
        """int64 [n]: who is to move."""
        return States._around(self.rules, self._games).player

    @property
    @exclusive
    def roll(self) -> np.ndarray:
        """int64 [n]: the die to be used."""
        return States._around(self.rules, self._games).roll

    @exclusive
    def observe(self, observation: str | Observation = DEFAULT_OBSERVATION) -> np.ndarray:
        """float32 [n, size]: each game's `observation` for its mover. `observation_layout` describes them."""
        wanted = checked_observation(observation)
        return observed(self.rules, self._games, wanted, out=self._memory, threads=self._threads)

    @exclusive
    def action_masks(self) -> np.ndarray:
        """int8 [n, actions]: 1 for each legal action."""
        return masks_of(self.rules, self._games, self._threads)

    @exclusive
    def random_actions(self) -> np.ndarray:
        """int64 [n]: a uniformly random legal action for each game, from a stream apart from its dice."""
        actions = np.empty(len(self), np.int64)
        in_slices(lambda rows: choose_randomly(self._games[rows], actions[rows]), len(self), self._threads)
        return actions

    @exclusive
    def play(self, actions: Any) -> BatchStep:
        """Play one action in each game, and return every player's reward and how each game stands.

        Args:
            actions: Integers [n]: a legal action for each game.

        Raises:
            InputError: `actions` is not such an array, or the `reward` function failed. No game changes.
            IllegalMoveError: An action is illegal. The message names the game, and no game changes.
        """
        checked, stepping, reached = self._legal_actions(actions), self._stepping, np.empty(len(self), GAME)
        before = copy_of(self._games) if stepping.shaping else reached
        winners, earned = self._advance(self._games, checked, reached)
        terminated = winners != NOBODY
        truncated = ~terminated & (reached["turns"] >= np.int64(stepping.max_turns))
        rewards = stepping.rewards(self.rules, before, reached)
        if self._reward:
            rewards += self._reward.pay(earned)
        return BatchStep(rewards, terminated, truncated, States._around(self.rules, reached))

    @exclusive
    def step(self, actions: Any) -> np.ndarray:
        """As `play` with these `actions`, but quicker: it returns only int8 [n], the side that has just won or -1."""
        winners, earned = self._advance(self._games, self._legal_actions(actions), _NO_GAMES)
        if self._reward:
            self._reward.pay(earned)
        return winners

    def _legal_actions(self, actions: Any) -> np.ndarray:
        lowest = PASS if self._stepping.asked_about == ROLLS else 0
        checked = action_array(actions, len(self), self.rules.num_actions, lowest)
        # Each thread checks the games that it plays. Moving them between the cores' caches can take longer than a step.
        found = in_slices(lambda rows: first_illegal(self._games[rows], checked[rows]), len(self), self._threads)
        if max(found) >= 0:
            row = first_illegal(self._games, checked)
            raise illegal_action_error(
                Game._from_record(self.rules, self._games[row]), int(checked[row]), f" in game {row}"
            )
        return checked

    def _advance(self, games: np.ndarray, actions: np.ndarray, reached: np.ndarray) -> tuple[np.ndarray, Any]:
        """Play `actions`, if any, and go on to the next decisions.

        Returns the side that has won each game or -1, and what the rolls have earned if there is a reward function.
        """
        tables, winners = tables_for(self.rules), np.empty(len(games), np.int8)
        limits = self._stepping.asked_about, self._stepping.max_turns
        self._copies = 0  # counted anew at each step, so that a resumed batch hands out the same dice

        def advance(rows: slice, log: RollLog | None = None) -> None:
            advance_batch(tables, games[rows], actions[rows], *limits, winners[rows], reached[rows], log)

        if self._reward:
            return winners, self._reward.earned_by(lambda log: advance(slice(None), log), games)
        in_slices(advance, len(games), self._threads)
        return winners, None

    @exclusive
    def game(self, index: int) -> Game:
        """A copy of the game at `index` as it stands. Its dice to come are its own, and differ with each call."""
        row = whole_number("index", index, 0, len(self) - 1)
        self._copies += 1
        return Game._handed_out(self.rules, self._games, row, self._copies)

    @exclusive
    def state_dict(self) -> dict[str, np.ndarray]:
        """The games under way, dice included, as arrays [n, ...] to save with a checkpoint. It needs no pickle."""
        return saved(self._games) | (self._reward.state_dict() if self._reward else {})

    @exclusive
    def load_state_dict(self, arrays: Mapping[str, Any]) -> None:
        """Go on with the games in `arrays`, from the `state_dict` of a batch with this size and these options.

        Raises:
            InputError: They do not fit this batch. No game changes.
        """
        games = restored(self.rules, len(self), games_in(arrays, self._reward))
        require_all(games["roll" if self._stepping.asked_about == ROLLS else "legal"] != 0)
        if self._reward:
            self._reward.load_state_dict(arrays)
        self._games, self._copies = games, 0

    @exclusive
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_games": copy_of(self._games)}  # pickle reads them only after the lock is released
