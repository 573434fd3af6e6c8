"""Value learning by self-play: TD(lambda), with the dice averaged out of its targets.

Plain TD(lambda) moves a position's value towards that of the next. Here it moves towards the mean over all
six dice, plus the later errors of the same kind. That is the lambda-return less the luck of each roll.
"""

from __future__ import annotations

import itertools

import numpy as np
import torch
from torch import nn

from aggravation_env import GameBatch, Network, States, ValueNetwork, observation_size
from aggravation_env.common.checkpoint import VALUE
from aggravation_env.common.tensor_file import Tensors
from aggravation_env.common.threads import even_slices, in_slices

from ..seeds import Purpose, derive_seed
from .config import Config
from .learner import MLP, Learner


class TDLearner(Learner):
    kind = VALUE

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._settings, self._rules = config.td, config.rules
        self._mlp = MLP([observation_size(self._rules, "values"), *config.td.hidden, self._rules.sides])
        self.networks = nn.ModuleDict({VALUE: self._mlp}).to(self.device)
        self.optimizer = torch.optim.Adam(self.networks.parameters(), fused=True)
        # Each thread plays a batch of its own. Game `i` takes `seed + i`, so the split changes no game.
        seed = derive_seed(config.seed, Purpose.TRAINING)
        self._batches = [
            (games, GameBatch(self._rules, games.stop - games.start, seed + games.start, skip_passes=False))
            for games in even_slices(config.td.games, config.threads)
        ]

    def _save_games(self) -> Tensors:
        parts = [batch.state_dict() for _, batch in self._batches]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _load_games(self, arrays: Tensors) -> None:
        for games, batch in self._batches:
            batch.load_state_dict({name: array[games] for name, array in arrays.items()})

    def _learn(self, done: float) -> tuple[int, float]:
        settings, sides = self._settings, self._rules.sides
        positions, targets = self._rollout()
        # The network's outputs begin with the side to roll.
        targets = np.take_along_axis(targets, (positions.player[:, None] + np.arange(sides)) % sides, axis=1)
        self.optimizer.param_groups[0]["lr"] = settings.rate_at(done)
        order, losses = np.random.permutation(len(positions)), []
        for start in range(0, len(order), settings.batch_size):
            rows = order[start : start + settings.batch_size]
            inputs = torch.from_numpy(positions[rows].observe("values")).to(self.device)
            wanted = torch.from_numpy(targets[rows]).to(self.device)
            loss = -(wanted.T * self._mlp(inputs).T.contiguous().log_softmax(0)).sum() / len(rows)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            losses.append(loss.item())
        return len(positions), float(np.mean(losses))

    def _rollout(self) -> tuple[States, np.ndarray]:
        """The positions that self-play meets, by step and then by game, and their targets [position, side]."""
        player = ValueNetwork(Network(self._mlp.arrays()), self._rules)
        chance = np.random.random((self._settings.rollout, self._settings.games))
        targets = np.empty((*chance.shape, self._rules.sides), np.float32)

        def play(thread: slice) -> list[States]:
            games, batch = self._batches[thread.start]
            return self._self_play(player, batch, chance[:, games], targets[:, games])

        steps = zip(*in_slices(play, len(self._batches), len(self._batches)), strict=True)
        return States.concatenate(itertools.chain(*steps)), targets.reshape(-1, self._rules.sides)

    def _self_play(
        self, player: ValueNetwork, batch: GameBatch, chance: np.ndarray, targets: np.ndarray
    ) -> list[States]:
        """Play `batch` on. Returns each step's positions, and writes their `targets`."""
        settings, rows, positions = self._settings, np.arange(len(batch)), []
        next_values, carried = np.empty_like(targets), np.empty(chance.shape, np.float32)
        for step in range(settings.rollout):
            positions.append(states := batch.states)
            found = player.successor_values(states.with_every_roll() if settings.average_dice else states)
            cast = 6 * rows + states.roll - 1 if settings.average_dice else rows
            best_values = found.values.take(found.best, axis=0).reshape(len(batch), -1, self._rules.sides)
            targets[step] = np.einsum("gds->gs", best_values) / best_values.shape[1]
            played = found.best[cast]
            exploring = np.flatnonzero(chance[step] < settings.exploration)
            first, stop = np.searchsorted(found.parent, [cast[exploring], cast[exploring] + 1])
            share = chance[step, exploring] / settings.exploration
            played[exploring] = first + (share * (stop - first)).astype(np.int64)
            next_values[step] = found.values.take(played, axis=0)
            going_on = batch.step(found.action[played]) < 0
            carried[step] = settings.trace * (going_on & (played == found.best[cast]))
        for step in reversed(range(settings.rollout - 1)):
            targets[step] += carried[step, :, None] * (targets[step + 1] - next_values[step])
        return positions
