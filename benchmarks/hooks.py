"""What a user's own reward and observation cost a vector environment of 1,024 games, on one thread."""

import gymnasium
import numpy as np

from aggravation_env import Observation
from timing import rates, ratio, summary

GAMES = 1024


def hits(states, actions):
    rewards = np.zeros((len(states), states.rules.players))
    rewards[np.arange(len(states)), states.player] = 0.1 * (states.moves(actions).aggravates >= 0)
    return rewards


def write(states, player):
    seats = (player[:, None] + np.arange(4)) % 4
    marbles = states.marbles[np.arange(len(states))[:, None], seats]
    return np.column_stack([marbles.reshape(-1, 16) / 60, states.roll / 6])


def steps(**options):
    envs = gymnasium.make_vec("Aggravation-v1", GAMES, **options)
    envs.reset(seed=0)
    return lambda: len(envs.step(envs.action_masks().argmax(axis=1))[1])


if __name__ == "__main__":
    for opponents in ("random", "expert"):
        found = rates(
            {
                '"holes"': steps(opponents=opponents, observation="holes"),
                '"holes" with a reward': steps(opponents=opponents, observation="holes", reward=hits),
                "an own observation": steps(opponents=opponents, observation=Observation("mine", 17, write)),
                '"moves"': steps(opponents=opponents),
                '"moves" with a reward': steps(opponents=opponents, reward=hits),
            }
        )
        for name, values in found.items():
            plain = found['"moves"' if "moves" in name else '"holes"']
            print(f"| {opponents} | {name} | {summary(values)} | {ratio(values, plain)} |")
