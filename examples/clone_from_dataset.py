"""Clone a player from a Minari data set. Usage: python examples/clone_from_dataset.py ID

Make one first: aggravation dataset aggravation/expert-v0 expert --games 1000
The network learns from the data set alone. This package is used only to evaluate it.
"""

import sys

import minari
import numpy as np
import torch
from torch import nn

from aggravation_agents import evaluate
from aggravation_env import load_player

EPOCHS, WIDTH, LEARNING_RATE = 8, 128, 2e-3


def choices_in(dataset):
    """The observations, masks and actions of the steps at which the player itself chose."""
    found = []
    for episode in dataset:
        masks = episode.infos["action_mask"][:-1].astype(bool)  # the last observation has no action
        chosen = (masks.sum(axis=1) > 1) & ~episode.infos["random_move"][:-1]
        found.append((episode.observations[:-1][chosen], masks[chosen], episode.actions[chosen]))
    return [torch.from_numpy(np.concatenate(parts)) for parts in zip(*found, strict=True)]


def clone(observations, masks, actions):
    network = nn.Sequential(nn.Linear(observations.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, masks.shape[1]))
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(actions)).split(128):
            logits = network(observations[rows]).masked_fill(~masks[rows], -torch.inf)
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits, actions[rows]).backward()
            optimizer.step()
    return network


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    dataset = minari.load_dataset(sys.argv[1] if sys.argv[1:] else "aggravation/expert-v0")
    rules = dataset.recover_environment().unwrapped.rules
    student = load_player(clone(*choices_in(dataset)), rules, observation=dataset.env_spec.kwargs["observation"])
    for opponent in ("random", "expert"):
        result = evaluate(student, opponent, rules, games=2000, luck=None, threads=1)
        low, high = result.interval
        print(f"Against {opponent}: {result.games:,} games, {result.win_rate:.1%} ({low:.1%} to {high:.1%})")
