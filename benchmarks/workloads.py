"""Random play through the public API. Each workload does some work and returns how many decisions that was."""

import random

import gymnasium

from aggravation_agents import make_sb3_env
from aggravation_env import Game, GameBatch, Rules, observe

FOUR = Rules()


def mixed_batch(size, rules=FOUR, **options):
    """Games in all their stages."""
    try:
        batch = GameBatch(rules, size, range(size), **options)
    except ValueError:  # the release aa9ba40 takes no list, and gives the same games for the seed 0
        batch = GameBatch(rules, size, 0, **options)
    for _ in range(300):
        batch.step(batch.random_actions())
    return batch


def one_game():
    game, steps = Game(FOUR), 0
    while not game.winners:
        if moves := game.legal_moves():
            observe(game, "board"), game.action_mask()
            game.play(random.choice(moves))
            steps += 1
        else:
            game.pass_roll()
    return steps


def batch_steps(size, observation, threads=1):
    batch = mixed_batch(size, threads=threads)

    def work():
        batch.observe(observation), batch.action_masks()
        return len(batch.step(batch.random_actions()))

    return work


def aec_steps(env):
    def work():
        env.reset()
        steps = 0
        for _ in env.agent_iter():
            seen, _, terminated, truncated, _ = env.last()
            over = terminated or truncated
            env.step(None if over else random.choice(seen["action_mask"].nonzero()[0].tolist()))
            steps += not over
        return steps

    return work


def gymnasium_steps(size, observation):
    env = gymnasium.make_vec("Aggravation-v1", size, observation=observation)
    held = [env.reset(seed=0)[1]]

    def work():
        held[0] = env.step(held[0]["action_mask"].argmax(1))[4]
        return size

    return work


def single_steps():
    env = gymnasium.make("Aggravation-v1")

    def work():
        info, steps, over = env.reset()[1], 0, False
        while not over:
            _, _, over, _, info = env.step(info["action_mask"].argmax())
            steps += 1
        return steps

    return work


def moves_to_try():
    """Positions from all stages of a game, each with one of its legal moves."""
    batch = mixed_batch(64)
    return [(game, move) for game in map(batch.game, range(64)) for move in game.legal_moves()]


def sb3_steps(size):
    env = make_sb3_env(size, seed=0)
    env.reset()
    return lambda: len(env.step(env.action_masks().argmax(1))[0])
