"""The PettingZoo AEC environment: every seat is an agent."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from ..engine.games import advance_one_logged, choose_randomly, move_to_positions, start_games
from ..engine.layout import GAME, NOBODY, PASS, copy_of
from ..engine.loop import MOVES, NO_LIMIT
from ..engine.tables import tables_for
from ..game import Game
from ..own_reward import OwnReward
from ..render import Screen
from ..states import illegal_action_error, observed
from ..util.checks import flag, one_of, whole_number
from ..util.pickling import OwnsArrays
from ..util.threads import GamesLock, exclusive
from .options import FORFEIT, RAISE, RENDER_FPS, RENDER_MODES, EnvOptions, starting_states, warn_of_forfeit
from .spaces import observation_space

_NOTHING_EARNED = np.zeros((2, 1, 1))


class _ForgottenStepError(AssertionError, RuntimeError):
    """An `AssertionError` as in PettingZoo's own environments, and a `RuntimeError` as any call out of order is."""


class AggravationAEC(OwnsArrays, AECEnv):
    """Every seat is an agent, from "player_0" on: what `aggravation_v0.env()` makes.

    It casts the die and passes unusable rolls, so the agent to move always has a legal action. It checks the
    order of calls and the actions itself, and needs none of PettingZoo's wrappers.

    A pickled or deep-copied environment keeps the game under way, with its dice. From its first `reset` without a
    seed, its games are its own.

    Attributes:
        rules: The rules.
        illegal_action: What an illegal action does: "forfeit", "raise" or "random".
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "name": "aggravation_v0",
        "render_modes": RENDER_MODES,
        "render_fps": RENDER_FPS,
        "is_parallelizable": False,
    }
    _calls = 0  # of `step` and `reset`, even refused ones, so that `agent_iter` notices a loop that calls neither
    _keeps_dice = False  # whether a `reset` without a seed goes on with the same stream of dice; in a copy it does not

    def __init__(self, mask_in_info: bool = False, **options: Any) -> None:
        """Make the environment. An unknown option or a bad value raises `InputError`.

        Args:
            mask_in_info: Give plain arrays as observations and the mask as `info["action_mask"]`, for wrappers that
                need a `Box`. By default an observation is a dict of "observation" and "action_mask".
            **options: The `EnvOptions`, such as `players`, `observation` and `shaping`.
        """
        super().__init__()
        parsed = EnvOptions.from_keywords(options, AggravationAEC)
        self._mask_in_info = flag("mask_in_info", mask_in_info)
        self.rules = rules = parsed.rules
        self.render_mode, self.illegal_action = parsed.render_mode, parsed.illegal_action
        self._observation, self._stepping = parsed.observation, parsed._stepping(rules)
        self._own_reward = None if parsed.reward is None else OwnReward(parsed.reward, rules, 1)
        self.possible_agents = [f"player_{player}" for player in range(rules.players)]
        self._players = {agent: player for player, agent in enumerate(self.possible_agents)}
        self._num_actions = rules.num_actions
        self.action_spaces = {agent: spaces.Discrete(rules.num_actions) for agent in self.possible_agents}
        self.observation_spaces: dict[str, spaces.Space] = {
            agent: observation_space(rules, self._observation, not mask_in_info) for agent in self.possible_agents
        }
        self.state_space = observation_space(rules, "board")
        self._screen = Screen(self.render_mode, RENDER_FPS)
        self._game: Game | None = None
        self._over, self._has_warned, self._lock = True, False, GamesLock()

    def observation_space(self, agent: str) -> spaces.Space:
        """The observation space of `agent`. All agents' are alike."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        """The action space of `agent`: `Discrete(rules.num_actions)`."""
        return self.action_spaces[agent]

    @property
    def game(self) -> Game:
        """The live game, to read. To play on, take a `child` or a `copy`, none of which knows its dice."""
        if self._game is None:
            raise RuntimeError("Call reset() before using the environment.")
        return self._game

    @exclusive
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Begin a game.

        Args:
            seed: Fixes the dice of this game and of those that follow.
            options: `{"states": states}` begins at the one position in a `States`, and `{"position": {"marbles":
                ..., "player": ..., "roll": ...}}` at that one.
        """
        self._calls += 1
        states = starting_states(self.rules, options)
        if seed is None and self._keeps_dice:
            game = Game._from_record(self.rules, self.game._record)
            start_games(tables_for(self.rules), game._record, True)
        else:
            game = Game(self.rules, seed)
        if states is not None:
            move_to_positions(self.rules, game._record, states._games)
        if self._own_reward:
            earned = self._earned(game, PASS, MOVES, NO_LIMIT, 1) if not game._legal else _NOTHING_EARNED
            self._own_reward.begin(earned)
        elif not game._legal:
            game._advance(PASS, MOVES, NO_LIMIT)
        self._make_live(game)
        self._over, self._rewarded, self._keeps_dice = False, False, True
        self.agents = self.possible_agents.copy()
        self.agent_selection = self.agents[game.player]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in self.agents}
        self._screen.show(game)
        if self._mask_in_info:
            self._put_masks_in_info()

    def _earned(self, game: Game, action: int, asked_about: int, max_turns: int, logged_as: int) -> np.ndarray:
        """Advance `game`, and ask the reward function about its rolls."""
        assert self._own_reward
        arguments = tables_for(self.rules), game._record, action, asked_about, max_turns, logged_as
        return self._own_reward.earned_by(functools.partial(advance_one_logged, *arguments), game._record)

    def _make_live(self, game: Game) -> None:
        """Make `game` the one under way. Users may read it, but cannot play on it."""
        self._game, game._copies, game._is_live = game, 0, True

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        """The agent to act, again and again until all have left, and at most `max_iter` times.

        Raises:
            AssertionError: A round of the loop called neither `step` nor `reset`.
        """
        self.game  # noqa: B018  (raises before a reset)
        calls = None
        while self.agents and max_iter > 0:
            if calls == self._calls:
                raise _ForgottenStepError("You need to call step() or reset() in each round of a loop over agent_iter.")
            max_iter, calls = max_iter - 1, self._calls
            yield self.agent_selection

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """The acting agent's observation (None without `observe`), reward, terminated, truncated and info."""
        self.game  # noqa: B018  (raises before a reset)
        return AECEnv.last(self, observe)  # spares a `super()` object in every step

    def observe(self, agent: str) -> Any:
        """What `agent` sees. Its mask is all zeros unless it is to move."""
        observer = self._players.get(agent)
        if observer is None:
            observer = self._players[one_of("agent", agent, self.possible_agents)]
        self._lock.acquire()  # here and in `step`, `with` would cost a twentieth of the speed
        try:
            if isinstance(self._observation, str):
                seen = self.game._observe(observer, self._observation)
            else:
                seen = observed(self.rules, self.game._record, self._observation, observer)[0]
            return seen if self._mask_in_info else {"observation": seen, "action_mask": self._mask(agent)}
        finally:
            self._lock.release()

    def _mask(self, agent: str) -> np.ndarray:
        to_move = agent == self.agent_selection and not self._over
        return self.game.action_mask() if to_move else np.zeros(self._num_actions, np.int8)

    def _put_masks_in_info(self) -> None:
        self.infos = {agent: {**info, "action_mask": self._mask(agent)} for agent, info in self.infos.items()}

    @exclusive
    def state(self) -> np.ndarray:
        """The "board" observation of `player_0`."""
        return self.game._observe(0, "board")

    def step(self, action: Any) -> None:
        """Play `action` for the acting agent. Once the game is over, each agent leaves with the action None.

        Raises:
            InputError: `action` is not in the action space, or is illegal under `illegal_action="raise"`.
        """
        self._lock.acquire()
        try:
            self._calls += 1
            self._step(action)
            if self._mask_in_info:
                self._put_masks_in_info()
        finally:
            self._lock.release()

    def _step(self, action: Any) -> None:
        game, stepping = self.game, self._stepping
        if self._over:
            if not self.agents:
                raise RuntimeError("The game is over and every agent has left. Call reset().")
            self._was_dead_step(action)
            return
        if type(action) is not int or not 0 <= action < self._num_actions:
            action = whole_number("An action", action, 0, self._num_actions - 1)
        agent = self.agent_selection
        if illegal := not game._legal >> action & 1:
            if self.illegal_action == RAISE:
                raise illegal_action_error(game, action)
            if self.illegal_action == FORFEIT:
                self.infos[agent], self._cumulative_rewards[agent] = {"illegal_action": True}, 0.0
                self._forfeit()
                return
            choose_randomly(game._record, drawn := np.empty(1, np.int64))
            action = int(drawn[0])
        move = game._move(action) if self.render_mode else None
        before = copy_of(game._record) if stepping.shaping else game._record
        if self._own_reward:  # before any other change, since it may fail
            earned, won = self._earned(game, action, stepping.asked_about, stepping.max_turns, 0), game.winners
        else:
            earned, won = None, () if game._advance(action, stepping.asked_about, stepping.max_turns) else game.winners
        if illegal or self.infos[agent]:
            self.infos[agent] = {"illegal_action": True} if illegal else {}
        if self._rewarded:
            self._cumulative_rewards[agent] = 0.0
        self.agent_selection = self.possible_agents[game.player]
        if won or stepping.shaping or earned is not None:
            self._reward(before, earned)
        if won or game._turns >= stepping.max_turns:
            self._finish(self.terminations if won else self.truncations)
        if move:
            self._screen.show(game, move)

    def _forfeit(self) -> None:
        self._reward(self.game._record, _NOTHING_EARNED, forfeiter=self.game.player % self.rules.sides)
        self._finish(self.terminations)
        if not self._has_warned:
            self._has_warned, place = True, "info" if self._mask_in_info else "observation"
            warn_of_forfeit(f'for instance env.action_space(agent).sample({place}["action_mask"]).')

    def _reward(self, before: np.ndarray, earned: Any, forfeiter: int = NOBODY) -> None:
        rewards = self._stepping.rewards(self.rules, before, self.game._record, forfeiter)
        if self._own_reward:
            rewards += self._own_reward.pay(earned)
        self.rewards.update(zip(self.agents, rewards[0].tolist(), strict=True))
        self._rewarded = True
        self._accumulate_rewards()

    def _finish(self, flags: dict[str, bool]) -> None:
        self._over = True
        for agent in self.agents:
            flags[agent] = True
            self.infos[agent] = {**self.infos[agent], "winners": self.game.winners}

    @exclusive
    def render(self) -> np.ndarray | str | None:
        """The game as `render_mode` says: text, or an array [560, 512, 3]."""
        return self._screen.render(self.game)

    def close(self) -> None:
        """Close the window, if one is open."""
        self._screen.close()

    @exclusive
    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_calls", "_keeps_dice")}
        return state | {"_game": self._game and bytes(self._game._bytes)}  # a copied Game would get other dice

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["_game"]:
            self._make_live(Game._from_record(self.rules, np.frombuffer(state["_game"], GAME)))
