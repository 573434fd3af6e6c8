"""Our speed beside other environments', in one run. Use `make bench`.

All do the same: random legal play through the public Python API, with an observation and a mask for
every decision. A step is one decision. Dice, forced passes and new games cost time but are not steps.
"""

import os
import random
import statistics

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.environ["JAX_PLATFORMS"] = "cpu"

import ludopy
import numpy as np
import pettingzoo
import pyspiel

from aggravation_env import Rules, aggravation_v0, observation_size
from jax_games import our_steps, pgx_steps
from timing import rates, summary
from workloads import aec_steps, batch_steps, moves_to_try, one_game

BATCH = 1024


def open_spiel(name, **parameters):
    game = pyspiel.load_game(name, parameters)

    def play():
        state, steps = game.new_initial_state(), 0
        while not state.is_terminal():
            if state.is_chance_node():
                actions, chances = zip(*state.chance_outcomes(), strict=True)
                state.apply_action(random.choice(actions) if name == "maedn" else random.choices(actions, chances)[0])
            else:
                state.observation_tensor(), state.legal_actions_mask()
                state.apply_action(random.choice(state.legal_actions()))
                steps += 1  # OpenSpiel asks for passes too, and they are counted in its favour
        return steps

    return play, game.observation_tensor_size()


def ludo():
    def play():
        game, steps, over = ludopy.Game(), 0, False
        while not over:
            (_, movable, *_), _ = game.get_observation()
            over = game.answer_observation(random.choice(movable) if len(movable) else -1)[-1]
            steps += len(movable) > 0
        return steps

    return play, 17


def aec(env):
    return aec_steps(env), int(np.prod(env.observation_space(env.possible_agents[0])["observation"].shape))


def batch(observation):
    return batch_steps(BATCH, observation), observation_size(Rules(), observation)


def each_node(make, edges):
    """No node is kept, since the time would then depend on how the memory allocator grows and shrinks its heap."""

    def work():
        for edge in edges:
            make(*edge)
        return len(edges)

    return work


def our_nodes():
    """A node of a search: the position after a move and the next die."""
    return each_node(lambda game, move: game.child(move.action, 3), moves_to_try())


def maedn_nodes(with_die):
    edges, state = [], pyspiel.load_game("maedn", {"players": 4}).new_initial_state()
    while not state.is_terminal():
        actions = state.legal_actions()
        if not state.is_chance_node():
            edges += [(state.clone(), action) for action in actions if not state.child(action).is_terminal()]
        state.apply_action(random.choice(actions))
    if with_die:
        return each_node(lambda state, action: state.child(action).child(2), edges)
    return each_node(lambda state, action: state.child(action), edges)


def only_writing(size):
    return lambda: len(np.full((BATCH, size), 0, np.float32)), size


if __name__ == "__main__":
    contestants = {
        "OpenSpiel maedn": open_spiel("maedn", players=4),
        "OpenSpiel backgammon": open_spiel("backgammon"),
        "ludopy": ludo(),
        "pgx backgammon": pgx_steps("backgammon", BATCH),
        "pgx connect_four": pgx_steps("connect_four", BATCH),
        'JAX, "board"': our_steps(BATCH),
        "PettingZoo connect_four_v3": aec(pettingzoo.make("aec", "classic/connect_four_v3")),
        'GameBatch, "board"': batch("board"),
        'GameBatch, "moves"': batch("moves"),
        'Game, "board"': (one_game, observation_size(Rules(), "board")),
        'raw_env, "board"': aec(aggravation_v0.raw_env(observation="board")),
        'env(), "moves"': aec(aggravation_v0.env()),
        'only writing "board"': only_writing(observation_size(Rules(), "board")),
        'only writing "moves"': only_writing(observation_size(Rules(), "moves")),
    }
    found = rates({name: play for name, (play, _) in contestants.items()})
    yardsticks = ["OpenSpiel maedn", "pgx connect_four", "PettingZoo connect_four_v3"]
    print("| | numbers observed | steps/s: median (range) |", " | ".join(f"times {name}" for name in yardsticks), "|")
    for name, values in found.items():
        ratios = (f"{statistics.median(values) / statistics.median(found[other]):.2f}" for other in yardsticks)
        print(f"| {name} | {contestants[name][1]} | {summary(values)} |", " | ".join(ratios), "|")
    nodes = {"Game.child": our_nodes(), "maedn child": maedn_nodes(False), "maedn child and die": maedn_nodes(True)}
    for name, values in rates(nodes).items():
        print(f"{name}, nodes/s: {summary(values)}")
