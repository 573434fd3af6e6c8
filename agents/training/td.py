"""Value learning by self-play: TD(lambda), with the dice averaged out of its targets.

Plain TD(lambda) moves a position's value towards that of the next. Here it moves towards the mean over all
six dice, plus the later errors of the same kind. That is the lambda-return less the luck of each roll.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import nn

from aggravation_env.engine.dice import cast_die, keys_for
from aggravation_env.engine.jit import kernel
from aggravation_env.engine.kernels import deal_games
from aggravation_env.engine.layout import GAME, NOBODY
from aggravation_env.engine.moves import deal_next, show_roll
from aggravation_env.engine.tables import tables_for
from aggravation_env.engine.threads import in_slices
from aggravation_env.lookahead import options_by_roll, options_in
from aggravation_env.networks.checkpoint import VALUE
from aggravation_env.networks.layers import Network
from aggravation_env.networks.values import ValueNetwork, input_size, inputs_of

from ..seeds import Use, derive_seed
from .config import Config
from .learner import Learner, Stack


@kernel
def _cast_or_deal(tables: np.ndarray, games: np.ndarray) -> None:
    for game in games:
        if game.winner == NOBODY:
            show_roll(tables[0], game, cast_die(game))
        else:
            deal_next(tables[0], game)


class TDLearner(Learner):
    kind = VALUE

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._settings, self._rules = config.td, config.rules
        self._stack = Stack([input_size(self._rules), *config.td.hidden, self._rules.sides])
        self.networks = nn.ModuleDict({VALUE: self._stack}).to(self.device)
        self.optimizer = torch.optim.Adam(self.networks.parameters(), fused=True)
        self._games = np.zeros(config.td.games, GAME)
        self._games["key"] = keys_for(derive_seed(config.seed, Use.TRAINING), config.td.games)
        deal_games(tables_for(self._rules), self._games, False)

    @property
    def games(self) -> np.ndarray:
        return self._games

    def _learn(self, done: float) -> tuple[int, float]:
        settings, sides = self._settings, self._rules.sides
        network = ValueNetwork("learner", self._rules, Network(self._stack.arrays()))
        shape = (settings.rollout, settings.games)
        positions, targets = np.empty(shape, GAME), np.empty((*shape, sides), np.float32)
        chance = np.random.random(shape)
        in_slices(
            lambda part: self._self_play(
                network, self._games[part], chance[:, part], positions[:, part], targets[:, part]
            ),
            settings.games,
            self.config.threads,
        )
        # The network's outputs begin with the side to roll.
        in_turn = (positions["player"].reshape(-1, 1) + np.arange(sides)) % sides
        targets = np.take_along_axis(targets.reshape(-1, sides), in_turn, axis=1)
        self.optimizer.param_groups[0]["lr"] = settings.rate_at(done)
        order, losses = np.random.permutation(positions.size), []
        for start in range(0, len(order), settings.batch_size):
            rows = order[start : start + settings.batch_size]
            inputs = torch.from_numpy(inputs_of(self._rules, positions.take(rows))).to(self.device)
            wanted = torch.from_numpy(targets[rows]).to(self.device)
            loss = -(wanted.T * self._stack(inputs).T.contiguous().log_softmax(0)).sum() / len(rows)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            losses.append(loss.item())
        return positions.size, float(np.mean(losses))

    def _self_play(
        self,
        network: ValueNetwork,
        games: np.ndarray,
        chance: np.ndarray,
        positions: np.ndarray,
        targets: np.ndarray,
    ) -> None:
        """Play `games` on, writing each position before its roll, and its target."""
        settings, rows = self._settings, np.arange(len(games))
        next_values, carried = np.empty_like(targets), np.empty(chance.shape, np.float32)
        for step in range(settings.rollout):
            positions[step] = games
            options = (options_by_roll if settings.average_dice else options_in)(network, games)
            cast = 6 * rows + games["roll"] - 1 if settings.average_dice else rows
            best_values = options.values.take(options.best, axis=0).reshape(len(games), -1, self._rules.sides)
            targets[step] = np.einsum("gds->gs", best_values) / best_values.shape[1]
            played = options.best[cast]
            exploring = np.flatnonzero(chance[step] < settings.exploration)
            first, count = options.starts[cast[exploring]], np.diff(options.starts)[cast[exploring]]
            played[exploring] = first + (chance[step, exploring] / settings.exploration * count).astype(np.int64)
            next_values[step] = options.values.take(played, axis=0)
            options.children.take(played, out=games)
            carried[step] = settings.trace * ((games["winner"] == NOBODY) & (played == options.best[cast]))
            _cast_or_deal(tables_for(self._rules), games)
        for step in reversed(range(settings.rollout - 1)):
            targets[step] += carried[step, :, None] * (targets[step + 1] - next_values[step])
