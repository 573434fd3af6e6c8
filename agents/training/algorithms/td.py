"""Value learning by self-play: TD(lambda), with the dice averaged out of its targets.

Plain TD(lambda) moves a position's value towards that of the next. Here it moves towards the mean over all
six dice, plus the later errors of the same kind. That is the lambda-return less the luck of each roll.
"""

from __future__ import annotations

import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import BeforeValidator, Field

from aggravation_agents import Algorithm, AlgorithmSettings, Update, make_soap
from aggravation_env import GameBatch, States, ValuePlayer

Optimizer = Annotated[Literal["adam", "soap"], BeforeValidator(lambda given: str(given).strip().lower())]


class TDSettings(AlgorithmSettings):
    trace: float = Field(default=0.7, ge=0, le=1)
    """The lambda of TD(lambda)."""
    exploration: float = Field(default=0.02, ge=0, le=1)
    """The share of moves that are made at random."""
    average_dice: bool = True
    """Learn from the mean over all six dice, not only the one cast: slower steps, far less noise."""
    optimizer: Optimizer = "adam"
    """"adam", or "soap", which takes longer over a step and needs far fewer."""


class Roll(NamedTuple):
    """One roll in each game of a batch."""

    states: States  # before the roll
    backed_up: np.ndarray  # [game, side]: the value after the best move
    reached: np.ndarray  # [game, side]: the value after the move that was played
    on_course: np.ndarray  # [game]: that was the best move, and the game goes on


def lambda_returns(rolls: list[Roll], trace: float) -> np.ndarray:
    """[roll, game, side]: each backed-up value, plus the errors of those that followed it."""
    returns = np.stack([roll.backed_up for roll in rolls])
    for step in reversed(range(len(rolls) - 1)):
        returns[step] += trace * rolls[step].on_course[:, None] * (returns[step + 1] - rolls[step].reached)
    return returns


def in_turn_order(positions: States, returns: np.ndarray) -> torch.Tensor:
    """[side, position], from the side to roll, as the network's outputs are. Sides first is quick for a softmax."""
    sides = positions.rules.sides
    return torch.from_numpy(returns[np.arange(len(positions)), (np.arange(sides)[:, None] + positions.player) % sides])


def metrics_of(targets: torch.Tensor, log_chances: torch.Tensor) -> dict[str, float]:
    errors, count = targets - log_chances.exp(), targets.shape[1]
    metrics = {
        "loss": -(targets * log_chances).sum() / count,
        "value_loss": errors.square().mean(),
        "entropy": -(log_chances.exp() * log_chances).sum() / count,
        "explained_variance": 1 - errors.var() / targets.var(),
    }
    return {name: float(value) for name, value in metrics.items()}


class TD(Algorithm):
    name, learns, Settings, observation = "td", "value", TDSettings, "values"

    def start(self) -> None:
        self.optimizer = self.make_optimizer()
        # Each thread plays a batch of its own. Each game is given its seed, so the split changes no game.
        threads = min(self.threads, self.settings.games) if self.player().thread_safe else 1
        self.shares = np.array_split(np.arange(self.settings.games), threads)
        seeds = [[self.seed + game for game in games.tolist()] for games in self.shares]
        self.batches = [GameBatch(self.rules, len(own), own, skip_passes=False) for own in seeds]

    def make_optimizer(self) -> torch.optim.Optimizer:
        if self.settings.optimizer == "soap":
            return make_soap(self.network.parameters())
        # The faster Adam, which earlier releases lack on the CPU.
        return torch.optim.Adam(self.network.parameters(), fused=torch.__version__ >= "2.4")

    def update(self, done: float) -> Update:
        positions, returns = self.rollout()
        targets = in_turn_order(positions, returns)
        predicted = torch.empty_like(targets)
        self.network.train()
        for rows in map(torch.from_numpy, self.minibatches(len(positions))):
            predicted[:, rows] = self.learn(positions[rows.numpy()], targets[:, rows])
        return Update(len(positions), metrics_of(targets, predicted))

    def learn(self, positions: States, targets: torch.Tensor, *arguments: Any) -> torch.Tensor:
        """One gradient step. Returns the log chances from before it. The network also gets the `arguments`."""
        inputs = torch.from_numpy(positions.observe(self.observation)).to(self.device)
        log_chances = self.network(inputs, *arguments).T.contiguous().log_softmax(0)
        loss = -(targets.to(self.device) * log_chances).sum() / len(positions)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return log_chances.detach().cpu()

    def rollout(self) -> tuple[States, np.ndarray]:
        """The positions that self-play meets, by roll and then by game, and their returns [position, side]."""
        player, chances = self.player(), self.rng.random((self.settings.rollout, self.settings.games))

        def play(batch: GameBatch, games: np.ndarray) -> list[Roll]:
            return [self.roll(player, batch, chance) for chance in chances[:, games]]

        with ThreadPoolExecutor(len(self.batches)) as pool:
            others = pool.map(play, self.batches[1:], self.shares[1:])
            played = [play(self.batches[0], self.shares[0]), *others]
        returns = np.concatenate([lambda_returns(rolls, self.settings.trace) for rolls in played], axis=1)
        positions = States.concatenate(roll.states for roll in itertools.chain(*zip(*played, strict=True)))
        return positions, returns.reshape(len(positions), -1).astype(np.float32)

    def roll(self, player: ValuePlayer, batch: GameBatch, chance: np.ndarray) -> Roll:
        """Play one roll in each game. Where `chance` is below the share of exploration, it picks the move."""
        settings, states, rows = self.settings, batch.states, np.arange(len(batch))
        found = player.successor_values(states.with_every_roll() if settings.average_dice else states)
        cast = 6 * rows + states.roll - 1 if settings.average_dice else rows
        best_values = found.values.take(found.best, axis=0).reshape(len(batch), -1, batch.rules.sides)
        played, exploring = found.best[cast], np.flatnonzero(chance < settings.exploration)
        first, stop = np.searchsorted(found.parent, [cast[exploring], cast[exploring] + 1])
        played[exploring] = first + (chance[exploring] / settings.exploration * (stop - first)).astype(np.int64)
        going_on = batch.step(found.action[played]) < 0
        backed_up = np.einsum("gds->gs", best_values) / best_values.shape[1]
        on_course = going_on & (played == found.best[cast])
        return Roll(states.before_roll(), backed_up, found.values.take(played, axis=0), on_course)

    def state_dict(self) -> dict[str, np.ndarray]:
        parts = [batch.state_dict() for batch in self.batches]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def load_state_dict(self, arrays: dict[str, np.ndarray]) -> None:
        for batch, games in zip(self.batches, self.shares, strict=True):
            batch.load_state_dict({name: array[games] for name, array in arrays.items()})
