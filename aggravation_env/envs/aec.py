"""The PettingZoo AEC environment: every seat is an agent."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from ..batch import illegal_action_error
from ..checks import flag, one_of, whole_number
from ..engine.kernels import advance_one, choose_randomly, deal_games, side_lead
from ..engine.layout import NO_ACTION
from ..engine.moves import NO_LIMIT
from ..engine.observations import BOARD
from ..game import Game
from ..position import position_option, set_position
from ..render.screen import Screen
from .options import FORFEIT, RAISE, RENDER_FPS, RENDER_MODES, EnvOptions, observation_space


class AggravationAEC(AECEnv):
    """Checks the order of calls and the actions itself, so it needs none of PettingZoo's wrappers."""

    metadata: dict[str, Any] = {  # noqa: RUF012
        "name": "aggravation_v0",
        "render_modes": RENDER_MODES,
        "render_fps": RENDER_FPS,
        "is_parallelizable": False,
    }

    def __init__(self, mask_in_info: bool = False, **options: Any) -> None:
        super().__init__()
        self._options = EnvOptions.parse(options, "mask_in_info")
        self._mask_in_info = flag("mask_in_info", mask_in_info)
        self.rules = rules = self._options.rules
        self.render_mode = self._options.render_mode
        self.possible_agents = [f"player_{player}" for player in range(rules.players)]
        self._players = {agent: player for player, agent in enumerate(self.possible_agents)}
        self._num_actions = rules.num_actions
        self.action_spaces = {agent: spaces.Discrete(rules.num_actions) for agent in self.possible_agents}
        self.observation_spaces: dict[str, spaces.Space] = {
            agent: spaces.Dict(
                observation=observation_space(rules, self._options.kind),
                action_mask=spaces.Box(0, 1, (rules.num_actions,), np.int8),
            )
            for agent in self.possible_agents
        }
        if mask_in_info:
            self.observation_spaces = {
                agent: observation_space(rules, self._options.kind) for agent in self.possible_agents
            }
        self.state_space = observation_space(rules, BOARD)
        self._screen = Screen(self.render_mode, RENDER_FPS)
        self._game: Game | None = None
        self._over = True

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    @property
    def game(self) -> Game:
        """The live game. Read it, or take a `copy()` to search."""
        if self._game is None:
            raise RuntimeError("Call reset() before using the environment.")
        return self._game

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        position = position_option(self.rules, options)
        if seed is None and self._game is not None:
            game = Game._from_state(self.rules, self._game._state)
            deal_games(game._tables, game._state, True)
        else:
            game = Game(self.rules, seed)
        if position:
            set_position(self.rules, game._state, **position)
        if not game._legal:
            advance_one(game._tables, game._state, NO_ACTION, False, NO_LIMIT)
        self._game, self._over, self._rewarded = game, False, False
        self.agents = self.possible_agents.copy()
        self.agent_selection = self.agents[game.player]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in self.agents}
        self._potentials = [0.0] * self.rules.sides
        self._screen.show(game)
        if self._mask_in_info:
            self._put_masks_in_info()

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        self.game  # noqa: B018  (raises before a reset)
        while self.agents and max_iter > 0:
            max_iter -= 1
            yield self.agent_selection

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.game  # noqa: B018  (raises before a reset)
        return super().last(observe)

    def observe(self, agent: str) -> Any:
        game, observer = self.game, self._players.get(agent)
        if observer is None:
            observer = self._players[one_of("agent", agent, self.possible_agents)]
        observation = game._observe(observer, self._options.kind)
        return observation if self._mask_in_info else {"observation": observation, "action_mask": self._mask(agent)}

    def _mask(self, agent: str) -> np.ndarray:
        to_move = agent == self.agent_selection and not self._over
        return self.game.action_mask() if to_move else np.zeros(self._num_actions, np.int8)

    def _put_masks_in_info(self) -> None:
        self.infos = {agent: {**info, "action_mask": self._mask(agent)} for agent, info in self.infos.items()}

    def state(self) -> np.ndarray:
        """The "board" observation of `player_0`."""
        return self.game._observe(0, BOARD)

    def step(self, action: Any) -> None:
        self._step(action)
        if self._mask_in_info:
            self._put_masks_in_info()

    def _step(self, action: Any) -> None:
        game, options = self.game, self._options
        if self._over:
            if not self.agents:
                raise RuntimeError("The game is over and every agent has left. Call reset().")
            self._was_dead_step(action)
            return
        if type(action) is not int or not 0 <= action < self._num_actions:
            action = whole_number("An action", action, 0, self._num_actions - 1)
        agent = self.agent_selection
        illegal = not game._legal >> action & 1
        if illegal and options.on_illegal == RAISE:
            raise illegal_action_error(game, action)
        if illegal or self.infos[agent]:
            self.infos[agent] = {"illegal_action": True} if illegal else {}
        if self._rewarded:
            self._cumulative_rewards[agent] = 0.0
        if illegal:
            if options.on_illegal == FORFEIT:
                self._end(game.player % self.rules.sides, -1.0)
                return
            choose_randomly(game._state, drawn := np.empty(1, np.int64))
            action = int(drawn[0])
        move = game._move(action) if self.render_mode else None
        legal = advance_one(game._tables, game._state, action, options.skip_forced, options.max_turns)
        self.agent_selection = self.possible_agents[game.player]
        if not legal and game.winners:
            self._end(game.winners[0], 1.0)
        else:
            if options.shaping:
                leads = [side_lead(game._tables, game._state, side) for side in range(self.rules.sides)]
                self._reward([0.0] * self.rules.sides, leads)
            if game._turns >= options.max_turns:
                self._finish(self.truncations)
        if move:
            self._screen.show(game, move)

    def _end(self, side: int, result: float) -> None:
        """Give `side` the result of a win or a forfeit, and the others their share of the opposite."""
        results = [result * self._options.loss] * self.rules.sides
        results[side] = result
        self._reward(results, [0.0] * self.rules.sides)
        self._finish(self.terminations)

    def _reward(self, results: list[float], potentials: list[float]) -> None:
        for player, agent in enumerate(self.agents):
            side = player % self.rules.sides
            change = potentials[side] - self._potentials[side]
            self.rewards[agent] = results[side] + self._options.shaping * change
        self._potentials, self._rewarded = potentials, True
        self._accumulate_rewards()

    def _finish(self, flags: dict[str, bool]) -> None:
        self._over = True
        for agent in self.agents:
            flags[agent] = True
            self.infos[agent] = {**self.infos[agent], "winners": self.game.winners}

    def render(self) -> np.ndarray | str | None:
        return self._screen.render(self.game)

    def close(self) -> None:
        self._screen.close()
