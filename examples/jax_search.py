"""Tree search with chance nodes, by mctx, on many games at once. Usage: python examples/jax_search.py [GAMES]

It needs the `[jax]` extra and mctx. `env.after` plays a move, and `env.with_roll` is each outcome of the die. The
leaves are valued by the race alone. A trained network would go in the place of `value` and `logits`.
"""

import sys

import jax
import jax.numpy as jnp
import mctx
import numpy as np

from aggravation_agents import evaluate
from aggravation_env import Board, Rules, load_player
from aggravation_env.jax import make

SIMULATIONS, EVALUATION_SEED = 64, 1_000_000
env = make(Rules(players=2), "holes")


def rolls_to_get_home(board):
    """For a lone marble on each hole, by value iteration. Stopping short in Home costs a little: it blocks others."""
    targets = [
        [[path[-1] for _, path in board.paths(hole, roll)] or [hole] for roll in range(1, 7)] for hole in board.holes
    ]
    left = np.zeros(len(board.holes))
    for _ in range(100):
        for hole in board.holes:
            left[hole] = (
                (board.center - 1 - hole) / 2
                if board.is_home(hole)
                else 1 + np.mean([left[options].min() for options in targets[hole]])
            )
    return jnp.asarray(left)


ROLLS_LEFT = rolls_to_get_home(Board(env.rules))


def value(state, player):
    """From -1 to 1, for `player`. Once the game is won, it is the result."""
    left = ROLLS_LEFT[state.marbles].sum(axis=1)
    lead = left[1 - player] - left[player]
    return jnp.where(state.terminated, state.rewards[player], jnp.tanh(lead / 30))


def logits(state):
    return jnp.where(state.legal_action_mask, 0.0, -1e9)


def decide(action, state):
    """mctx keeps each value for whoever decided last, so the afterstate remembers that player."""
    after, mover = env.after(state, action), state.current_player
    return mctx.DecisionRecurrentFnOutput(chance_logits=jnp.zeros(6), afterstate_value=value(after, mover)), (
        after,
        mover,
    )


def cast(outcome, afterstate):
    after, mover = afterstate
    state = env.with_roll(after, outcome + 1)
    # A game that is over pays once, and the discount 0 shuts off what lies behind it. -1 changes the point of view.
    discount = jnp.where(state.terminated, 0.0, jnp.where(state.current_player == mover, 1.0, -1.0))
    output = mctx.ChanceRecurrentFnOutput(
        action_logits=logits(state),
        value=value(state, state.current_player),
        reward=state.rewards[mover],
        discount=discount,
    )
    return output, state


@jax.jit
def search(state):
    values = jax.vmap(value)(state, state.current_player)
    return mctx.stochastic_muzero_policy(
        params=(),
        rng_key=jax.random.key(0),
        root=mctx.RootFnOutput(prior_logits=logits(state), value=values, embedding=state),
        decision_recurrent_fn=lambda params, key, *arguments: jax.vmap(decide)(*arguments),
        chance_recurrent_fn=lambda params, key, *arguments: jax.vmap(cast)(*arguments),
        num_simulations=SIMULATIONS,
        invalid_actions=~state.legal_action_mask,
        dirichlet_fraction=0.0,
        temperature=0.0,
    ).action


class Searcher:
    def act(self, states):
        return np.asarray(search(env.from_states(states)))


if __name__ == "__main__":
    games = int(sys.argv[1]) if sys.argv[1:] else 1000
    player = load_player(Searcher(), env.rules, batch_size=32)
    result = evaluate(player, "expert", env.rules, games=games, seed=EVALUATION_SEED)
    low, high = result.adjusted_interval
    print(f"Against expert: {result.games:,} games, {result.adjusted_win_rate:.1%} ({low:.1%} to {high:.1%})")
