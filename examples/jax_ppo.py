"""PPO with the games, the opponent and the learning in one `jax.jit`. Usage: python examples/jax_ppo.py [STEPS]

It needs the `[jax]` extra and optax. On a GPU, raise GAMES and STEPS.
"""

import functools
import itertools
import sys
import time

import jax
import jax.numpy as jnp
import optax

from aggravation_agents import evaluate
from aggravation_env import Rules, load_player
from aggravation_env.jax import auto_reset, make

GAMES, ROLLOUT, EPOCHS, MINIBATCHES, LAMBDA, CLIP, ENTROPY = 512, 32, 2, 16, 0.8, 0.2, 0.01
env = make(Rules(players=2), "board", opponents="random")


def new_layers(key, *sizes):
    shapes = list(itertools.pairwise(sizes))
    keys = jax.random.split(key, len(shapes))
    return [(jax.random.normal(key, shape) / 8, jnp.zeros(shape[1])) for key, shape in zip(keys, shapes, strict=True)]


def network(layers, observations, masks):
    """The log-probability of each action, and the value."""
    for weights, biases in layers[:-1]:
        observations = jax.nn.relu(observations @ weights + biases)
    outputs = 0.1 * (observations @ layers[-1][0] + layers[-1][1])
    return jax.nn.log_softmax(jnp.where(masks, outputs[:, :-1], -1e9)), outputs[:, -1]


def of_actions(log_probs, actions):
    return jnp.take_along_axis(log_probs, actions[:, None], axis=1)[:, 0]


def collect(layers, state, key):
    def play(state, key):
        choice, dice = jax.random.split(key)
        log_probs, values = network(layers, state.observation, state.legal_action_mask)
        actions = jax.random.categorical(choice, log_probs)
        after = jax.vmap(auto_reset(env))(state, actions, jax.random.split(dice, GAMES))
        seen = state.observation, state.legal_action_mask, actions, of_actions(log_probs, actions)
        return after, (seen, values, after.rewards[:, 0], ~after.terminated)

    def look_back(later, step):
        (advantage, next_value), (value, reward, going_on) = later, step
        advantage = reward + going_on * (next_value + LAMBDA * advantage) - value
        return (advantage, value), advantage

    state, (seen, values, *outcomes) = jax.lax.scan(play, state, jax.random.split(key, ROLLOUT))
    last = jnp.zeros(GAMES), network(layers, state.observation, state.legal_action_mask)[1]
    advantages = jax.lax.scan(look_back, last, (values, *outcomes), reverse=True)[1]
    return state, [jax.lax.collapse(part, 0, 2) for part in (*seen, advantages, advantages + values)]


def loss(layers, observations, masks, actions, old_log_probs, advantages, returns):
    log_probs, values = network(layers, observations, masks)
    ratio = jnp.exp(of_actions(log_probs, actions) - old_log_probs)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gain = jnp.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=1)
    return (0.5 * (values - returns) ** 2 - gain - ENTROPY * entropy).mean()


@functools.partial(jax.jit, static_argnames="updates")
def train(key, updates):
    optimizer = optax.adam(optax.linear_schedule(3e-3, 0.0, updates * EPOCHS * MINIBATCHES))

    def update(carry, key):
        (learner, state), (playing, shuffling) = carry, jax.random.split(key)
        state, batch = collect(learner[0], state, playing)

        def learn(learner, rows):
            layers, moments = learner
            changes, moments = optimizer.update(jax.grad(loss)(layers, *(part[rows] for part in batch)), moments)
            return (optax.apply_updates(layers, changes), moments), None

        orders = jax.vmap(lambda key: jax.random.permutation(key, GAMES * ROLLOUT))(jax.random.split(shuffling, EPOCHS))
        return (jax.lax.scan(learn, learner, orders.reshape(EPOCHS * MINIBATCHES, -1))[0], state), None

    for_layers, for_games, for_updates = jax.random.split(key, 3)
    layers = new_layers(for_layers, *env.observation_shape, 128, 64, env.num_actions + 1)
    start = (layers, optimizer.init(layers)), jax.vmap(env.init)(jax.random.split(for_games, GAMES))
    return jax.lax.scan(update, start, jax.random.split(for_updates, updates))[0][0][0]


if __name__ == "__main__":
    updates, began = -(-(int(sys.argv[1]) if sys.argv[1:] else 4_000_000) // (GAMES * ROLLOUT)), time.perf_counter()
    layers = jax.block_until_ready(train(jax.random.key(0), updates))
    print(f"{updates * GAMES * ROLLOUT:,} steps on {jax.default_backend()} in {time.perf_counter() - began:.0f} s")
    policy = jax.jit(lambda observations, masks: network(layers, observations, masks)[0])
    player = load_player(policy, env.rules, observation=env.observation, batch_size=256)
    result = evaluate(player, "random", env.rules, games=2000, luck=None)
    print("Against random:", result.games, "games,", result.win_rate, result.interval)
