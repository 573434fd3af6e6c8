"""TD for many sets of rules at once, so that one network learns them all and they share what it learns.

Each update draws a few sets of rules, plays a rollout under each, and learns from all their batches in a random order.
"""

from __future__ import annotations

import math
import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, model_validator

from aggravation_agents import Update
from aggravation_env import GameBatch, InputError, Rules, States, ValuePlayer

from ...config.sections import MAX_SAMPLES, RuleWeights
from .td import TD, Optimizer, ValueSettings, in_turn_order, lambda_returns, metrics_of

# Rules that agree in these have the same positions, so they take turns with the same games.
_OPTIONS_OF_POSITIONS = "players", "arms", "marbles", "teams", "shortcuts"


class MixedTDSettings(ValueSettings):
    vary: RuleWeights = Field(default_factory=dict)
    """For options of the rules, their values and weights. Rules are drawn by the product of their values' weights."""
    draws: int = Field(default=8, ge=1, le=64)
    """Sets of rules in each update. Each plays `games` games for `rollout` rolls."""
    games: int = Field(default=64, ge=1, le=4096)
    """Games played side by side under each set of rules."""
    batch_size: int = Field(default=1024, ge=2, le=32_768)
    """The most steps in one gradient step."""
    trace: float = Field(default=0.95, ge=0, le=1)
    """The lambda of TD(lambda) at the start. A high one carries results back through long games sooner."""
    final_trace: float = Field(default=0.6, ge=0, le=1)
    """It falls in a straight line to this. A low one has less noise."""
    optimizer: Optimizer = "soap"
    """"soap", or "adam"."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.vary:
            raise InputError(
                'vary must name an option, as in vary = { players = [2, 3] }. For one set of rules use "td"'
            )
        if self.draws * self.games * self.rollout > MAX_SAMPLES:
            raise InputError(f"draws times games times rollout must be at most {MAX_SAMPLES:,}")
        return self

    def varied_rules(self) -> dict[str, list[Any]]:
        return {option: list(weights) for option, weights in self.vary.items()}


def _table_of(rules: Rules) -> str:
    return "-".join(str(getattr(rules, option)) for option in _OPTIONS_OF_POSITIONS)


class MixedTD(TD):
    name, Settings, observation = "mixed_td", MixedTDSettings, "marbles"

    def start(self) -> None:
        self.optimizer, vary = self.make_optimizer(), self.settings.vary
        self.drawn_from = sorted(self.rule_sets, key=_table_of)
        weights = [math.prod(vary[option][getattr(rules, option)] for option in vary) for rules in self.drawn_from]
        self.ends = np.cumsum(weights) / sum(weights)
        self.marbles = {
            _table_of(rules): np.zeros((self.settings.games, rules.players, rules.marbles), np.uint8)
            for rules in self.drawn_from
        }
        self.to_roll = {table: np.arange(len(marbles)) % marbles.shape[1] for table, marbles in self.marbles.items()}

    def draw(self) -> list[Rules]:
        """This update's sets of rules, by stratified sampling, so that each update has tables of all kinds."""
        points = (np.arange(self.settings.draws) + self.rng.random(self.settings.draws)) / self.settings.draws
        return [self.drawn_from[index] for index in np.searchsorted(self.ends[:-1], points, side="right")]

    def update(self, done: float) -> Update:
        rollouts = self.rollouts(self.settings.trace + done * (self.settings.final_trace - self.settings.trace))
        predicted = [torch.empty_like(targets) for _, targets in rollouts]
        batches = [(draw, rows) for draw, (found, _) in enumerate(rollouts) for rows in self.minibatches(len(found))]
        self.network.train()
        for draw, rows in (batches[index] for index in self.rng.permutation(len(batches))):
            (positions, targets), columns = rollouts[draw], torch.from_numpy(rows)
            predicted[draw][:, columns] = self.learn(positions[rows], targets[:, columns], positions.rules)
        each = [metrics_of(targets, found) for (_, targets), found in zip(rollouts, predicted, strict=True)]
        means = {name: statistics.fmean(metrics[name] for metrics in each) for name in each[0]}
        return Update(sum(len(positions) for positions, _ in rollouts), means)

    def rollouts(self, trace: float) -> list[tuple[States, torch.Tensor]]:
        """For each draw, the positions that self-play meets and their targets. Threads take one table at a time."""
        by_table: dict[str, list[tuple[ValuePlayer, np.random.Generator]]] = {}
        slowest_first = sorted(self.draw(), key=lambda rules: -rules.players)  # so that the threads end together
        for rules in slowest_first:
            player = self.player(rules)
            by_table.setdefault(_table_of(rules), []).append((player, np.random.default_rng(self.rng.integers(2**63))))
        with ThreadPoolExecutor(self.threads if player.thread_safe else 1) as pool:
            played = pool.map(lambda draws: [self.play(trace, *draw) for draw in draws], by_table.values())
            return [rollout for rollouts in played for rollout in rollouts]

    def play(self, trace: float, player: ValuePlayer, rng: np.random.Generator) -> tuple[States, torch.Tensor]:
        """Go on with the games of the player's table, under its rules."""
        table = _table_of(player.rules)
        begun = States.from_arrays(player.rules, self.marbles[table], self.to_roll[table])
        seed = int(rng.integers(2**62))
        batch = GameBatch.from_states(begun, range(seed, seed + len(begun)), skip_passes=False)
        rolls = [self.roll(player, batch, chance) for chance in rng.random((self.settings.rollout, len(batch)))]
        self.marbles[table], self.to_roll[table] = batch.marbles.astype(np.uint8), batch.player
        positions = States.concatenate(roll.states for roll in rolls)
        returns = lambda_returns(rolls, trace).reshape(len(positions), -1).astype(np.float32)
        return positions, in_turn_order(positions, returns)

    def state_dict(self) -> dict[str, np.ndarray]:
        return {
            **{f"marbles.{table}": marbles for table, marbles in self.marbles.items()},
            **{f"to_roll.{table}": to_roll for table, to_roll in self.to_roll.items()},
        }

    def load_state_dict(self, arrays: dict[str, np.ndarray]) -> None:
        for table in self.marbles:
            self.marbles[table], self.to_roll[table] = arrays[f"marbles.{table}"], arrays[f"to_roll.{table}"]
