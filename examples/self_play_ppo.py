"""PPO by self-play, with one policy learning in all seats. Usage: python examples/self_play_ppo.py [GAMES]

A seat's transition runs from its own move to its own next move, or to the end of the game, and earns all that the
seat is paid in between. That is how a loser gets its reward, which comes on the winner's move. Each round plays
whole games, so no transition is left open when the policy changes.
"""

import sys

import numpy as np
import torch
from torch import nn

from aggravation_agents import evaluate
from aggravation_env import GameBatch, PolicyPlayer, Rules, observation_layout, observation_size

RULES = Rules(players=2)
MOVES = observation_layout(RULES)["moves"]
GAMES, EPOCHS, LAMBDA, CLIP, ENTROPY, LEARNING_RATE = 128, 2, 0.8, 0.2, 0.01, 5e-3
EVALUATION_SEED = 1_000_000

torch.manual_seed(0)
# The actor scores each move by its features, so what it learns about one marble holds for them all.
actor = nn.Sequential(nn.Linear(len(MOVES.features), 64), nn.Tanh(), nn.Linear(64, 1))
critic = nn.Sequential(nn.Linear(observation_size(RULES), 64), nn.ReLU(), nn.Linear(64, 1))
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()])


def policy(observations):
    moves = MOVES.of(observations)
    legal = moves[..., MOVES.features.index("legal")] > 0
    logits = torch.full(legal.shape, -1e4).masked_scatter(legal, actor(moves[legal]))
    return torch.distributions.Categorical(logits=logits, validate_args=False)


@torch.no_grad()
def play(seed):
    """Play GAMES games to their end. Returns the moves made, and for each step who moved and who was paid."""
    batch = GameBatch(RULES, GAMES, seed, skip_forced=True)
    rows, moves, steps = np.arange(GAMES), [], []
    while len(rows):
        observations, seats = torch.from_numpy(batch.states[rows].observe()), batch.player[rows]
        choices = policy(observations)
        chosen = choices.sample()
        actions = batch.random_actions()  # A row whose game is over has begun another, which is not used.
        actions[rows] = chosen.numpy()
        step = batch.play(actions)
        moves.append((observations, chosen, choices.log_prob(chosen)))
        steps.append((rows, seats, critic(observations)[:, 0].numpy(), step.rewards[rows]))
        rows = rows[~step.terminated[rows]]
    return [torch.cat(part) for part in zip(*moves, strict=True)], steps


def advantages_and_returns(steps):
    """Generalized advantage estimation along each seat's own moves. Every game ends, so there is no discount."""
    # Going back in time, for each game and seat: its rewards until its next move, and that move's value and
    # advantage. After its last move there is no next one, and both are zero.
    reward, next_value, next_advantage = np.zeros((3, GAMES, RULES.players))
    advantages, returns = [], []
    for rows, seats, values, rewards in reversed(steps):
        reward[rows] += rewards
        mover = (rows, seats)
        advantage = reward[mover] + next_value[mover] - values + LAMBDA * next_advantage[mover]
        reward[mover], next_value[mover], next_advantage[mover] = 0, values, advantage
        advantages.append(advantage)
        returns.append(advantage + values)
    return [torch.from_numpy(np.concatenate(part[::-1])).float() for part in (advantages, returns)]


def update(observations, actions, old_log_probs, advantages, returns):
    choices = policy(observations)
    ratio = (choices.log_prob(actions) - old_log_probs).exp()
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gain = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
    value_loss = (critic(observations)[:, 0] - returns).square()
    optimizer.zero_grad()
    (0.5 * value_loss - gain - ENTROPY * choices.entropy()).mean().backward()
    optimizer.step()


def train(games):
    for played in range(0, games, GAMES):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - played / games)
        moves, steps = play(seed=played)
        parts = [*moves, *advantages_and_returns(steps)]
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(parts[0])).chunk(16):
                update(*(part[rows] for part in parts))
    actor.requires_grad_(False)
    return PolicyPlayer(lambda observations: policy(torch.tensor(observations)).logits.numpy(), RULES)


if __name__ == "__main__":
    torch.set_num_threads(1)
    agent = train(int(sys.argv[1]) if sys.argv[1:] else 16_000)
    result = evaluate(agent, "expert", RULES, games=2000, seed=EVALUATION_SEED, luck=None, threads=1)
    low, high = result.interval
    print(f"Against expert: {result.games:,} games, {result.win_rate:.1%} ({low:.1%} to {high:.1%})")
