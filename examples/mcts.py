"""Monte Carlo tree search with chance nodes. Usage: python examples/mcts.py [GAMES]

The tree alternates between decisions, where a player picks a move, and chance nodes, where the die is cast. A
simulation walks down by UCB and by sampled dice, and expands the chance node that it ends on. The built-in player
`race` values the leaves; it beats `expert` without any search, so that is the level to compare with.

One die sways a game more than most moves do, so an average over sampled dice would drown the choice in noise.
Values are backed up exactly instead: the mean of the six dice at a chance node, and the best move at a decision.
"""

import math
import random
import sys

from aggravation_agents import evaluate
from aggravation_env import Rules, States, load_player

RULES = Rules(players=2)
SIMULATIONS, EXPLORATION = 24, 0.05
EVALUATION_SEED = 1_000_000


class Chance:
    """The position after `action`, before the next roll. Every `value` is player 0's chance of winning."""

    def __init__(self, action, value, game_over):
        self.action, self.value, self.game_over = action, value, game_over
        self.visits = 0
        self.outcomes = []  # Once it is expanded, a Decision for each die.


class Decision:
    """A position with its die cast."""

    def __init__(self, game):
        self.game = game
        self.sign = 1 if game.player == 0 else -1  # A 6 rolls again, so the players do not simply alternate.
        self.moves = []  # A Chance for each legal move, or one for PASS.

    def best(self):
        return max(self.moves, key=lambda move: self.sign * move.value)

    def select(self):
        if len(self.moves) == 1:
            return self.moves[0]
        bonus = EXPLORATION * math.sqrt(math.log(2 + sum(move.visits for move in self.moves)))
        return max(self.moves, key=lambda move: self.sign * move.value + bonus / math.sqrt(1 + move.visits))


def descend(root, table, leaves, dice):
    """Walk down to a leaf and expand it. Adds the new decisions to `leaves`, and returns the chance nodes passed."""
    decision, path = root, [root.select()]
    while path[-1].outcomes:
        decision = dice.choice(path[-1].outcomes)
        path.append(decision.select())
    leaf = path[-1]
    if not leaf.game_over:
        for roll in range(1, 7):
            game = decision.game.child(leaf.action, roll)  # It takes PASS like any action.
            # Lines that meet share a node, but only at one depth: two passes can lead back to the same position.
            key = (len(path), game.key())
            if key not in table:
                table[key] = Decision(game)
                leaves.append(table[key])
            leaf.outcomes.append(table[key])
    return path


def back_up(path):
    for chance in reversed(path):
        chance.visits += 1
        if chance.outcomes:
            chance.value = sum(decision.best().value for decision in chance.outcomes) / 6


class TreeSearch:
    """Anything with `act(states)` is a player. It grows a tree for each position, and values their leaves together."""

    def __init__(self, seed):
        self.judge, self.dice = load_player("race", RULES), random.Random(seed)

    def add_moves(self, decisions):
        if not decisions:
            return
        parents, actions, afterstates = States.of([decision.game for decision in decisions]).successors()
        values, over = self.judge.values(afterstates)[:, 0], afterstates.winner >= 0
        for parent, *move in zip(parents.tolist(), actions.tolist(), values.tolist(), over.tolist(), strict=True):
            decisions[parent].moves.append(Chance(*move))

    def act(self, states):
        roots = [Decision(states.game(row)) for row in range(len(states))]
        tables = [{} for _ in roots]
        self.add_moves(roots)
        for _ in range(SIMULATIONS):
            leaves = []
            paths = [descend(root, table, leaves, self.dice) for root, table in zip(roots, tables, strict=True)]
            self.add_moves(leaves)
            for path in paths:
                back_up(path)
        return [root.best().action for root in roots]


if __name__ == "__main__":
    games = int(sys.argv[1]) if sys.argv[1:] else 400
    result = evaluate(TreeSearch(seed=0), "expert", RULES, games, seed=EVALUATION_SEED, luck=None, threads=1)
    low, high = result.interval
    print(f"Against expert: {result.games:,} games, {result.win_rate:.1%} ({low:.1%} to {high:.1%})")
