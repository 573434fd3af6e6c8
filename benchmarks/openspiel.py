"""OpenSpiel's algorithms on our game: its value iteration against our solver, and its MCTS bot against `random`.

It takes a few minutes. OpenSpiel's value iteration imports cvxpy, so run `pip install cvxpy` first.
"""

import collections
from unittest import mock

import numpy as np
import pyspiel
from open_spiel.python.algorithms import get_all_states, mcts, value_iteration

from aggravation_agents import evaluate, register_openspiel, solve
from aggravation_env import States

SIMULATIONS, GAMES = 20, 100


def all_states(game):
    """Breadth first. OpenSpiel's own walk is recursive, and would go tens of thousands of moves deep."""
    found, waiting = {}, collections.deque([game.new_initial_state()])
    while waiting:
        state = waiting.popleft()
        for child in map(state.child, state.legal_actions()):
            if found.setdefault(str(child), child) is child:
                waiting.append(child)
    return found


def compare_values(game):
    states = all_states(game)
    without_chance = {key: state for key, state in states.items() if not state.is_chance_node()}
    with mock.patch.object(get_all_states, "get_all_states", return_value=without_chance):
        values = value_iteration.value_iteration(game, -1, 1e-9, cyclic_game=True)
    before_roll = [state for state in states.values() if state.is_chance_node()]
    returns = [sum(p * values[str(state.child(die))] for die, p in state.chance_outcomes()) for state in before_roll]
    ours = solve(game.rules).values(States.concatenate([state.states for state in before_roll]))[:, 0]
    difference = np.abs((np.array(returns) + 1) / 2 - ours).max()
    print(f"value iteration, {len(ours):,} positions: the chances to win differ by at most {difference:.1e}")


class Bot:
    def __init__(self, game):
        random = np.random.RandomState(0)
        self.game = game
        self.bot = mcts.MCTSBot(game, 2, SIMULATIONS, mcts.RandomRolloutEvaluator(1, random), random_state=random)

    def act(self, states):
        return [self.bot.step(self.game.new_initial_state(position)) for position in states]


def play_mcts(game):
    result = evaluate(Bot(game), "random", game.rules, GAMES, luck=None, threads=1)
    low, high = result.interval
    print(f"MCTS against random: {result.win_rate:.1%} ({low:.1%} to {high:.1%}) of {result.games} games")


if __name__ == "__main__":
    register_openspiel()
    compare_values(pyspiel.load_game("python_aggravation(players=2,marbles=1)"))
    play_mcts(pyspiel.load_game("python_aggravation(players=2,marbles=2)"))
