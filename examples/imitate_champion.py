"""Learn a policy by imitating the champion. Usage: python examples/imitate_champion.py [MOVES]

The champion plays against itself, a million moves by default, and a network learns to predict them. The network
scores each legal move from that move's features and the board, which `observation_layout` finds by name.
"""

import math
import sys

import numpy as np
import torch
from torch import nn

from aggravation_agents import evaluate
from aggravation_env import GameBatch, Rules, States, load_player, observation_layout

RULES = Rules(players=2)
LAYOUT = observation_layout(RULES, "moves")
CONTEXT = [LAYOUT[name] for name in ("board", "roll", "standings")]
GAMES, EPOCHS, WIDTH, LEARNING_RATE = 256, 4, 64, 5e-3
EVALUATION_SEED = 1_000_000


class Student(nn.Module):
    """Anything with `act(states)` is a player."""

    def __init__(self):
        super().__init__()
        self.context = nn.Linear(sum(math.prod(part.shape) for part in CONTEXT), WIDTH)
        self.move = nn.Linear(len(LAYOUT["moves"].features), WIDTH)
        self.score = nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, states):
        """The logits of the actions, [n, actions]."""
        observations = torch.from_numpy(states.observe("moves"))
        context = self.context(torch.cat([part.of(observations).flatten(1) for part in CONTEXT], dim=1))
        moves = LAYOUT["moves"].of(observations)
        # Only about three of the twenty actions are legal, so score just those.
        rows, actions = torch.from_numpy(states.action_masks()).nonzero(as_tuple=True)
        logits = torch.full(moves.shape[:2], -torch.inf)
        logits[rows, actions] = self.score(context[rows] + self.move(moves[rows, actions]))[:, 0]
        return logits

    @torch.no_grad()
    def act(self, states):
        return self(states).argmax(dim=1).numpy()


def watch_champion(moves):
    """The positions that the champion meets, and its action in each."""
    champion = load_player("champion", RULES)
    batch = GameBatch(RULES, GAMES, seed=0, skip_forced=True)  # A forced move teaches nothing.
    positions, actions = [], []
    for _ in range(0, moves, GAMES):
        # Keep positions and observe them when needed: a million observations would fill 1.8 GB.
        positions.append(batch.states)
        actions.append(champion.act(positions[-1]))
        batch.step(actions[-1])
    return States.concatenate(positions), torch.from_numpy(np.concatenate(actions))


def train(moves):
    torch.manual_seed(0)
    positions, actions = watch_champion(moves)
    student = Student()
    optimizer = torch.optim.Adam(student.parameters())
    for epoch in range(EPOCHS):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * 0.5**epoch
        for rows in torch.randperm(len(positions)).split(512):
            optimizer.zero_grad()
            nn.functional.cross_entropy(student(positions[rows.numpy()]), actions[rows]).backward()
            optimizer.step()
    return student


if __name__ == "__main__":
    torch.set_num_threads(1)
    # A module could also be played through its `forward`, so say which method it is.
    student = load_player(train(int(sys.argv[1]) if sys.argv[1:] else 1_000_000), RULES, method="act")
    result = evaluate(student, "expert", RULES, games=2000, seed=EVALUATION_SEED, luck=None, threads=1)
    low, high = result.interval
    print(f"Against expert: {result.games:,} games, {result.win_rate:.1%} ({low:.1%} to {high:.1%})")
