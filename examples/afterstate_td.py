"""Afterstate TD(lambda) by self-play, as in TD-Gammon. Usage: python examples/afterstate_td.py [ROLLS]

An afterstate is the position after a move and before the next roll. A network learns each player's chance of
winning there, and the agent plays the move with the best afterstate. The dice do all the exploring.
"""

import sys

import numpy as np
import torch
from torch import nn

from aggravation_agents import evaluate
from aggravation_env import GameBatch, Rules, States, observation_size

RULES = Rules(players=2)
GAMES, ROLLOUT, LAMBDA, LEARNING_RATE = 256, 16, 0.7, 3e-3
EVALUATION_SEED = 1_000_000


class Agent:
    """Anything with `values(states)` is a player: it can be evaluated, search ahead and give hints."""

    def __init__(self):
        inputs = observation_size(RULES, "values")
        self.network = nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 1))

    def logits(self, states):
        """The log-odds that player 0 wins."""
        # The network sees the board as the player to roll does, so both seats share what it learns.
        for_mover = self.network(torch.from_numpy(states.observe("values")))[:, 0]
        return torch.where(torch.from_numpy(states.player == 0), for_mover, -for_mover)

    @torch.no_grad()
    def values(self, states):
        """Each player's chance of winning, [n, 2]. In a finished game it is known."""
        chance = np.where(states.winner < 0, self.logits(states).sigmoid().numpy(), states.winner == 0)
        return np.stack([chance, 1 - chance], axis=1)


def best_moves(agent, states):
    """The best action in each position, and player 0's chance of winning after it."""
    parent, actions, afterstates = states.successors()
    values = agent.values(afterstates)
    for_mover = values[np.arange(len(parent)), states.player[parent]]
    order = np.lexsort((-for_mover, parent))  # By position, and the best move of each first.
    best = order[np.searchsorted(parent, np.arange(len(states)))]
    return actions[best], values[best, 0]


def collect(agent, batch):
    """Play on in every game. Returns the positions before each roll, and their lambda-returns."""
    positions, next_values, ended = [], [], []
    for _ in range(ROLLOUT):
        states = batch.states
        actions, value = best_moves(agent, states)
        positions.append(states.before_roll())  # The afterstate of the move before.
        next_values.append(value)
        ended.append(batch.play(actions).terminated)
    targets = np.array(next_values, dtype=np.float32)
    for step in reversed(range(ROLLOUT - 1)):
        # After a win the row holds a new game, whose return must not reach back into this one.
        targets[step] += LAMBDA * ~ended[step] * (targets[step + 1] - targets[step])
    return States.concatenate(positions), torch.from_numpy(targets).flatten()


def train(rolls):
    torch.manual_seed(0)
    agent = Agent()
    optimizer = torch.optim.Adam(agent.network.parameters())
    # Passes are steps too: the agent is asked about afterstates whose next roll may be of no use.
    batch = GameBatch(RULES, GAMES, seed=0, skip_passes=False)
    for played in range(0, rolls, GAMES * ROLLOUT):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - played / rolls)
        positions, targets = collect(agent, batch)
        for rows in torch.randperm(len(positions)).split(512):
            logits = agent.logits(positions[rows.numpy()])
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(logits, targets[rows]).backward()
            optimizer.step()
    return agent


if __name__ == "__main__":
    torch.set_num_threads(1)
    agent = train(int(sys.argv[1]) if sys.argv[1:] else 6_000_000)
    result = evaluate(agent, "expert", RULES, games=2000, seed=EVALUATION_SEED, luck=None, threads=1)
    low, high = result.interval
    print(f"Against expert: {result.games:,} games, {result.win_rate:.1%} ({low:.1%} to {high:.1%})")
