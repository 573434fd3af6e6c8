"""Value learning by self-play: TD(lambda), with the dice averaged out of its targets.

Plain TD(lambda) moves a position's value towards that of the next. Here it moves towards the mean over all
six dice, plus the later errors of the same kind. That is the lambda-return less the luck of each roll.

Against opponents, their own moves are backed up in place of the best ones. Each output then learns its side's chance
in the games in which the learner plays that side, so the outputs no longer add up to 1. A coalition learns the
chance of the one side that it does not play, and makes the moves that leave that side the least.
"""

from __future__ import annotations

import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import AfterValidator, BeforeValidator, Field
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from aggravation_agents import Algorithm, AlgorithmSettings, OpponentSettings, Update, make_soap
from aggravation_env import GameBatch, Seating, States, SuccessorValues, ValuePlayer

Optimizer = Annotated[Literal["adam", "soap"], BeforeValidator(lambda given: str(given).strip().lower())]


class ValueSettings(AlgorithmSettings):
    trace: float = Field(default=0.7, ge=0, le=1)
    """The lambda of TD(lambda)."""
    exploration: float = Field(default=0.02, ge=0, le=1)
    """The share of moves that are made at random."""
    average_dice: bool = True
    """Learn from the mean over all six dice, not only the one cast: slower steps, far less noise."""
    optimizer: Optimizer = "adam"
    """"adam", or "soap", which takes longer over a step and needs far fewer."""


class TDSettings(ValueSettings, OpponentSettings):
    coalition: Annotated[bool | None, AfterValidator(lambda given: given or None)] = None  # stored only if it is set
    """Play all sides but one, to make the opponents lose there."""

    def is_coalition(self) -> bool:
        return bool(self.coalition)


class Roll(NamedTuple):
    """One roll in each game of a batch."""

    states: States  # before the roll
    backed_up: np.ndarray  # [game, side]: the value after the best move, or after an opponent's own
    reached: np.ndarray  # [game, side]: the value after the move that was played
    on_course: np.ndarray  # [game]: that was the best move, and the game goes on
    learns: Any = None  # [game, side]: that side's chance is learned. None in self-play, where all are
    won: Any = None  # for a coalition, and each game that has ended: whether it has won


def lambda_returns(rolls: list[Roll], trace: float) -> np.ndarray:
    """[roll, game, side]: each backed-up value, plus the errors of those that followed it."""
    returns = np.stack([roll.backed_up for roll in rolls])
    for step in reversed(range(len(rolls) - 1)):
        returns[step] += trace * rolls[step].on_course[:, None] * (returns[step + 1] - rolls[step].reached)
    return returns


def worst_for(sides: np.ndarray, found: SuccessorValues) -> np.ndarray:
    """For each position, the successor that is worst for its entry of `sides`. Ties go to the highest action."""
    values = found.values[np.arange(len(found.parent)), sides[found.parent]]
    lowest = np.minimum.reduceat(values, np.searchsorted(found.parent, np.arange(len(sides))))
    worst, rows = found.best.copy(), np.flatnonzero(values == lowest[found.parent])
    worst[found.parent[rows]] = rows
    return worst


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


def won_or_lost(targets: torch.Tensor, log_chances: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Against opponents: the targets that are known and their log chances, each beside that of a loss."""
    known = ~targets.isnan()
    wins, logs = targets[known], log_chances[known].clamp(max=-1e-7)
    return torch.stack([wins, 1 - wins]), torch.stack([logs, (-logs.expm1()).log()])


class TD(Algorithm):
    name, learns, Settings, observation = "td", "value", TDSettings, "values"
    won: Any = None  # of the last rollout's games, for a coalition. Others are judged in games on the side

    def start(self) -> None:
        self.optimizer = self.make_optimizer()
        # Each thread plays a batch of its own. Each game is given its seed, so the split changes no game.
        is_safe = self.player().thread_safe and Seating(GameBatch(self.rules, 1, 0), self.opponents).thread_safe
        threads = min(self.threads, self.settings.games) if is_safe else 1
        self.shares = np.array_split(np.arange(self.settings.games), threads)
        seeds = [[self.seed + game for game in games.tolist()] for games in self.shares]
        self.batches = [GameBatch(self.rules, len(own), own, skip_passes=False) for own in seeds]
        self.seatings = [self.opponents and Seating(batch, self.opponents) for batch in self.batches]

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
        compared = won_or_lost(targets, predicted) if self.opponents else (targets, predicted)
        return Update(len(positions), metrics_of(*compared), self.won)

    def learn(self, positions: States, targets: torch.Tensor, *arguments: Any) -> torch.Tensor:
        """One gradient step. Returns the log chances from before it. The network also gets the `arguments`."""
        inputs = torch.from_numpy(positions.observe(self.observation)).to(self.device)
        logits, targets = self.network(inputs, *arguments).T.contiguous(), targets.to(self.device)
        if self.opponents:
            known, log_chances = ~targets.isnan(), logsigmoid(logits)
            loss = binary_cross_entropy_with_logits(logits[known], targets[known])
        else:
            log_chances = logits.log_softmax(0)
            loss = -(targets * log_chances).sum() / len(positions)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return log_chances.detach().cpu()

    def rollout(self) -> tuple[States, np.ndarray]:
        """The positions that play meets, by roll and then by game, and their returns [position, side].

        A side whose chance is not learned has NaN.
        """
        player, chances = self.player(), self.rng.random((self.settings.rollout, self.settings.games))

        def play(batch: GameBatch, seating: Seating | None, games: np.ndarray) -> list[Roll]:
            return [self.roll(player, batch, chance, seating) for chance in chances[:, games]]

        with ThreadPoolExecutor(len(self.batches)) as pool:
            others = pool.map(play, self.batches[1:], self.seatings[1:], self.shares[1:])
            played = [play(self.batches[0], self.seatings[0], self.shares[0]), *others]
        returns = np.concatenate([lambda_returns(rolls, self.settings.trace) for rolls in played], axis=1)
        in_order = list(itertools.chain(*zip(*played, strict=True)))
        positions, returns = States.concatenate(roll.states for roll in in_order), returns.reshape(-1, self.rules.sides)
        if self.opponents:
            returns = np.where(np.concatenate([roll.learns for roll in in_order]), returns, np.nan)
        self.won = np.concatenate([roll.won for roll in in_order]) if self.settings.is_coalition() else None
        return positions, returns.astype(np.float32)

    def roll(self, player: ValuePlayer, batch: GameBatch, chance: np.ndarray, seating: Seating | None = None) -> Roll:
        """Play one roll in each game. Where `chance` is below the share of exploration, it picks the move."""
        settings, states, rows = self.settings, batch.states, np.arange(len(batch))
        found = player.successor_values(states.with_every_roll() if settings.average_dice else states)
        cast = 6 * rows + states.roll - 1 if settings.average_dice else rows
        usual, explores, learns, victim = found.best, chance < settings.exploration, None, None
        if seating:
            yours = seating.yours
            learns, is_own = yours.reshape(len(batch), -1, batch.rules.sides).all(axis=1), yours[rows, states.player]
            if settings.is_coalition():
                learns, victim = ~learns, learns.argmin(axis=1)
                usual = worst_for(victim.repeat(len(usual) // len(batch)), found)
            theirs = np.flatnonzero(found.action == seating.act(settings.average_dice)[found.parent])
            usual[found.parent[theirs]], explores = theirs, explores & is_own  # where it is to move, PASS is forced
        best_values = found.values.take(usual, axis=0).reshape(len(batch), -1, batch.rules.sides)
        played, exploring = usual[cast], np.flatnonzero(explores)
        first, stop = np.searchsorted(found.parent, [cast[exploring], cast[exploring] + 1])
        played[exploring] = first + (chance[exploring] / settings.exploration * (stop - first)).astype(np.int64)
        winners = batch.step(found.action[played])
        backed_up = np.einsum("gds->gs", best_values) / best_values.shape[1]
        on_course = (winners < 0) & (played == usual[cast])
        won = None if victim is None else (winners != victim)[winners >= 0]
        return Roll(states.before_roll(), backed_up, found.values.take(played, axis=0), on_course, learns, won)

    def state_dict(self) -> dict[str, np.ndarray]:
        parts = [batch.state_dict() for batch in self.batches]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def load_state_dict(self, arrays: dict[str, np.ndarray]) -> None:
        for batch, games in zip(self.batches, self.shares, strict=True):
            batch.load_state_dict({name: array[games] for name, array in arrays.items()})
