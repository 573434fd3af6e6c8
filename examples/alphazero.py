"""AlphaZero with chance nodes, on the solved game. Usage: python examples/alphazero.py [STEPS] [MARBLES]

One network gives a policy and each side's chance of winning, for positions whose die is cast. The player searches with
it, in all its games at once. The search is the learner's teacher: the policy learns the search's choice, and the
values learn the search's values.

One die sways a game more than most moves do, so a chance node is never sampled: it is expanded with all six dice, and
is worth their mean. With so few simulations, visit counts say little. So the search's policy is the network's
with each move's logit raised by its value, as in Gumbel AlphaZero.

Training takes under three minutes on two cores. The exact figures take nine more, since every position is searched.
A checkpoint holds no code. From this folder: aggravation evaluate RUN --algorithm alphazero:AlphaZero
"""

import sys
import tempfile

import numpy as np
import torch
from torch import nn

from aggravation_agents import Algorithm, AlgorithmSettings, Update, evaluate_exact, train
from aggravation_env import PASS, GameBatch, States


class Network(nn.Module):
    """Returns logits [n, actions], and logits [n, sides] for who wins, in turn order from the mover."""

    def __init__(self, rules, size):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(size, 96), nn.ReLU(), nn.Linear(96, 48), nn.ReLU())
        self.policy, self.winner = nn.Linear(48, rules.num_actions), nn.Linear(48, rules.sides)

    def forward(self, observations):
        features = self.body(observations)
        return self.policy(features), self.winner(features)


def in_turn_order(states):
    """Indices into [n, sides] that put the mover's side first."""
    sides = states.rules.sides
    return np.arange(len(states))[:, None], (states.player[:, None] + np.arange(sides)) % sides


def choices(states):
    """The masks, in which the action 0 stands for the pass where there is no move."""
    masks = states.action_masks().view(bool)
    masks[:, 0] |= ~masks.any(axis=1)
    return masks


def played(states, choice):
    return np.where(states.action_masks().any(axis=1), choice, PASS)


class Trees:
    """A search tree for each root, all in the same arrays. A node is a decision, and a move leads to six of them."""

    def __init__(self, search, roots, simulations):
        self.search, self.states = search, roots[:0]
        size, rules = len(roots) + 6 * simulations, roots.rules
        self.logits, self.side = np.empty((size, rules.num_actions), np.float32), np.empty(size, np.int64)
        self.value = np.empty((size, rules.sides), np.float32)
        self.visits, self.first_child = np.zeros((2, size, rules.num_actions), np.int32)
        self.move_value = np.zeros((size, rules.num_actions, rules.sides), np.float32)
        self.add(roots)

    def add(self, states):
        """New nodes, as the network judges them. Returns the number of the first."""
        first, values = len(self.states), np.empty((len(states), states.rules.sides), np.float32)
        with torch.no_grad():
            logits, winner = self.search.network(torch.from_numpy(states.observe(self.search.observation)))
        values[in_turn_order(states)] = winner.T.softmax(0).T.numpy()
        over = states.winner >= 0
        values[over] = states.winner[over, None] == np.arange(states.rules.sides)
        new, self.states = slice(first, first + len(states)), States.concatenate([self.states, states])
        self.logits[new] = np.where(choices(states), logits.numpy(), -np.inf)
        self.value[new], self.side[new] = values, states.player % states.rules.sides
        return first

    def policy(self, nodes):
        """The search's policy [n, actions]. It gives no chance to a move that was never tried, once any has been."""
        settings, tried = self.search.settings, self.visits[nodes] > 0
        logits = settings.prior * self.logits[nodes] + settings.sharpness * self.move_value[nodes, :, self.side[nodes]]
        logits[~tried & tried.any(axis=1, keepdims=True)] = -np.inf
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def select(self, nodes):
        """Each move is tried once, the network's favourite first. After that, visits follow the search's policy."""
        visits = self.visits[nodes]
        neglect = self.policy(nodes) - visits / (1 + visits.sum(axis=1, keepdims=True))
        return np.where(visits == 0, 1000 + self.logits[nodes], neglect).argmax(axis=1)

    def simulate(self, nodes):
        """From each of these roots, go down to a move that was never tried, expand it, and back the values up."""
        path = []
        while len(nodes):
            path.append((nodes, moves := self.select(nodes)))
            dice = self.first_child[nodes, moves][self.visits[nodes, moves] > 0, None] + np.arange(6)
            nodes = dice[np.arange(len(dice)), self.visits[dice].sum(axis=2).argmin(axis=1)]
        nodes, moves = map(np.concatenate, zip(*path, strict=True))
        nodes, moves = (column[self.visits[nodes, moves] == 0] for column in (nodes, moves))
        states = self.states[nodes]
        first = self.add(states.after(played(states, moves)).with_every_roll())
        self.first_child[nodes, moves] = first + 6 * np.arange(len(nodes))
        for nodes, moves in reversed(path):
            self.visits[nodes, moves] += 1
            self.move_value[nodes, moves] = self.value[self.first_child[nodes, moves, None] + np.arange(6)].mean(axis=1)
            self.value[nodes] = np.einsum("na,nas->ns", self.policy(nodes), self.move_value[nodes])


class Search:
    """The player: anything with `act(states)` is one."""

    def __init__(self, network, observation, settings):
        self.network, self.observation, self.settings = network, observation, settings

    def run(self, states):
        """The search's policy [n, actions] and values [n, sides]. A roll without a choice gets one simulation."""
        moves = choices(states).sum(axis=1)
        simulations = np.where(moves > 1, moves + self.settings.simulations, 1)
        trees, roots = Trees(self, states, simulations.sum()), np.arange(len(states))
        for done in range(simulations.max()):
            trees.simulate(roots[done < simulations])
        return trees.policy(roots), trees.value[roots]

    def act(self, states):
        parts = (self.run(states[start : start + 2048])[0] for start in range(0, len(states), 2048))
        return np.concatenate([policy.argmax(axis=1) for policy in parts])


class AlphaZeroSettings(AlgorithmSettings):
    simulations: int = 2  # beside one for each move at the root
    prior: float = 0.5  # the weight of the network's logits. At 1 they would grow without end, and overrule the values
    sharpness: float = 200.0  # logits for a whole win
    exploration: float = 0.1  # the share of moves that are made at random


class AlphaZero(Algorithm):
    name, learns, Settings, observation = "alphazero", "custom", AlphaZeroSettings, "moves"
    default_network = Network

    @staticmethod
    def player_of(network, rules, observation, settings):
        return Search(network, observation, settings)

    def start(self):
        self.optimizer = torch.optim.Adam(self.network.parameters())
        self.batch = GameBatch(self.rules, self.settings.games, self.seed, skip_passes=False)

    def roll(self, search):
        """Search and play one roll in each game. Returns the positions, and the search's policy and values."""
        states = self.batch.states
        policy, values = search.run(states)
        explores = self.rng.random(len(states)) < self.settings.exploration
        self.batch.step(np.where(explores, self.batch.random_actions(), played(states, policy.argmax(axis=1))))
        return states, policy, values[in_turn_order(states)]

    def update(self, done):
        search = Search(self.network, self.observation, self.settings)
        states, policies, values = zip(*(self.roll(search) for _ in range(self.settings.rollout)), strict=True)
        states, policies, values = States.concatenate(states), np.concatenate(policies), np.concatenate(values)
        for rows in self.minibatches(len(states)):
            logits, winner = self.network(torch.from_numpy(states[rows].observe(self.observation)))
            logits = logits.masked_fill(torch.from_numpy(~choices(states[rows])), -1e9)
            policy_loss = nn.functional.cross_entropy(logits, torch.from_numpy(policies[rows]))
            value_loss = nn.functional.cross_entropy(winner, torch.from_numpy(values[rows]))
            self.optimizer.zero_grad()
            (loss := value_loss + 0.02 * policy_loss).backward()
            self.optimizer.step()
        losses = {"loss": loss, "policy_loss": policy_loss, "value_loss": value_loss}
        return Update(len(states), {name: value.item() for name, value in losses.items()})

    def state_dict(self):
        return self.batch.state_dict()

    def load_state_dict(self, arrays):
        self.batch.load_state_dict(arrays)


if __name__ == "__main__":
    config = {
        "algorithm": AlphaZero,
        "steps": int(sys.argv[1]) if sys.argv[1:] else 4_000_000,
        "rules": {"players": 2, "marbles": int(sys.argv[2]) if sys.argv[2:] else 2},
        "alphazero": {"games": 2048, "rollout": 1, "batch_size": 512, "learning_rate": 0.003},
        "evaluation": {"checkpoints": 4, "games": 1920, "playoff_games": 1920, "final_games": 1920, "report": "expert"},
    }
    run = train(config, out=tempfile.mkdtemp(), progress=True)
    print(f"Trained in {run.folder}, in {run.report['seconds']:.0f} s")
    exact = evaluate_exact(run.player(), "expert", progress=True)
    print(f"Against expert, exactly: {exact.win_rate:.2%}. Mean regret for each decision: {exact.mean_regret:.6f}")
