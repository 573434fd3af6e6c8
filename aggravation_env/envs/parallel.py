"""The PettingZoo parallel environment: every agent acts at every step, and the mover's action counts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from ..engine.episodes import IDLE_ACTION
from ..game import Game
from ..util.checks import InputError, known_keys, shown
from ..util.pickling import OwnsArrays
from ..util.threads import exclusive
from .aec import AggravationAEC

_ByAgent = dict[str, Any]


class AggravationParallel(OwnsArrays, ParallelEnv):
    """The game of `AggravationAEC` with all agents acting at once: what `aggravation_v0.parallel_env()` makes.

    A step is one move. An agent that waits has one legal action, 0, and whatever it plays is ignored.

    Every `info` has the same keys. "to_move" is False for those who wait, so that a learner can leave such steps out.
    "illegal_action" tells whether the agent's last move was one, and "winners" is a bool for each player.

    Attributes:
        rules: The rules.
    """

    metadata: dict[str, Any] = AggravationAEC.metadata | {"is_parallelizable": True}

    def __init__(self, mask_in_info: bool = False, **options: Any) -> None:
        """Make the environment. An unknown option or a bad value raises `InputError`.

        Args:
            mask_in_info: As in `AggravationAEC`.
            **options: The `EnvOptions`, such as `players`, `observation` and `shaping`.
        """
        self._turns = turns = AggravationAEC(mask_in_info, **options)
        self._lock = turns._lock
        self.rules, self.render_mode, self.state_space = turns.rules, turns.render_mode, turns.state_space
        self.observation_spaces, self.action_spaces = turns.observation_spaces, turns.action_spaces
        self.possible_agents, self.agents = turns.possible_agents.copy(), list[str]()

    def observation_space(self, agent: str) -> spaces.Space:
        """The observation space of `agent`. All agents' are alike."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        """The action space of `agent`: `Discrete(rules.num_actions)`."""
        return self.action_spaces[agent]

    @property
    def game(self) -> Game:
        """The live game, to read. To play on, take a `child` or a `copy`, none of which knows its dice."""
        return self._turns.game

    @exclusive
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[_ByAgent, _ByAgent]:
        """Begin a game, and return each agent's observation and info. `seed` and `options` are as for the AEC form."""
        self._turns.reset(seed, options)
        self.agents = self.possible_agents.copy()
        return self._observations_and_infos()

    @exclusive
    def step(self, actions: Mapping[str, Any]) -> tuple[_ByAgent, _ByAgent, _ByAgent, _ByAgent, _ByAgent]:
        """Play the mover's entry of `actions`, a dict by agent. Those who wait may be left out.

        Returns:
            Each agent's observation, reward, terminated, truncated and info. All agents end together.

        Raises:
            InputError: The mover has no action, or one outside the action space, or an illegal one under
                `illegal_action="raise"`.
        """
        turns = self._turns
        if not self.agents:
            raise RuntimeError("No game is under way. Call reset().")
        if not isinstance(actions, Mapping) or turns.agent_selection not in actions:
            raise InputError(f"actions must be a dict with one for {turns.agent_selection}, not {shown(actions)}.")
        known_keys("agent", actions, self.possible_agents)
        turns.step(actions[turns.agent_selection])
        if turns._over:
            self.agents = []
        observations, infos = self._observations_and_infos()
        return observations, dict(turns.rewards), dict(turns.terminations), dict(turns.truncations), infos

    def _observations_and_infos(self) -> tuple[_ByAgent, _ByAgent]:
        turns, observations, infos = self._turns, {}, {}
        winners = np.zeros(self.rules.players, bool)
        winners[list(self.game.winners)] = True
        for agent in self.possible_agents:
            is_next = agent == turns.agent_selection and not turns.terminations[agent]
            # A truncated game stops at a decision, whose mask a learner needs to bootstrap.
            mask = self.game.action_mask() if is_next else np.zeros(self.rules.num_actions, np.int8)
            mask[IDLE_ACTION] |= not mask.any()
            observations[agent] = turns.observe(agent)
            infos[agent] = {
                "to_move": is_next and not turns._over,
                "illegal_action": "illegal_action" in turns.infos[agent],
                "winners": winners.copy(),
            }
            (infos if turns._mask_in_info else observations)[agent]["action_mask"] = mask
        return observations, infos

    def state(self) -> np.ndarray:
        """The "board" observation of `player_0`."""
        return self._turns.state()

    def render(self) -> np.ndarray | str | None:
        """The game as `render_mode` says: text, or an array [560, 512, 3]."""
        return self._turns.render()

    def close(self) -> None:
        """Close the window, if one is open."""
        self._turns.close()
