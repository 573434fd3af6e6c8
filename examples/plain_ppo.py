"""PPO in plain torch on the native vector environment. Usage: python examples/plain_ppo.py [STEPS]"""

import sys

import gymnasium
import torch
from torch import nn

from aggravation_agents import evaluate
from aggravation_env import Rules

GAMES, ROLLOUT, LAMBDA, CLIP = 64, 32, 0.8, 0.2
torch.manual_seed(0)
env = gymnasium.make_vec(
    "aggravation_env:Aggravation-v1", GAMES, players=2, skip_forced=True, autoreset_mode="same_step"
)
inputs, actions = env.single_observation_space.shape[0], env.single_action_space.n
actor, critic = (nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, out)) for out in (actions, 1))
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=2e-3)


def policy(observations, masks):
    logits = actor(torch.as_tensor(observations)).masked_fill(torch.as_tensor(masks) == 0, -1e4)
    return torch.distributions.Categorical(logits=logits)


@torch.no_grad()
def collect(observations, masks):
    steps = []
    for _ in range(ROLLOUT):
        choices = policy(observations, masks)
        action, value = choices.sample(), critic(torch.as_tensor(observations))[:, 0]
        seen = (observations, masks, action, choices.log_prob(action), value)
        observations, reward, terminated, _, info = env.step(action.numpy())
        masks = info["action_mask"]
        steps.append([torch.as_tensor(part) for part in (*seen, reward.astype("float32"), ~terminated)])
    *batch, values, rewards, going_on = map(torch.stack, zip(*steps, strict=True))
    advantages, advantage, next_value = (
        torch.zeros_like(values),
        0,
        critic(torch.as_tensor(observations))[:, 0],
    )
    for step in reversed(range(ROLLOUT)):
        advantage = rewards[step] + going_on[step] * (next_value + LAMBDA * advantage) - values[step]
        advantages[step], next_value = advantage, values[step]
    return [part.flatten(0, 1) for part in (*batch, advantages, advantages + values)], observations, masks


def update(observations, masks, action, old_log_prob, advantage, returns):
    ratio = (policy(observations, masks).log_prob(action) - old_log_prob).exp()
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
    optimizer.zero_grad()
    (0.5 * (critic(observations)[:, 0] - returns).square() - gain).mean().backward()
    optimizer.step()


def act(observations, masks):
    return policy(observations, masks).mode.numpy()


if __name__ == "__main__":
    observations, info = env.reset(seed=0)
    masks = info["action_mask"]
    for _ in range(0, int(sys.argv[1]) if sys.argv[1:] else 200_000, GAMES * ROLLOUT):
        batch, observations, masks = collect(observations, masks)
        for _ in range(4):
            for rows in torch.randperm(GAMES * ROLLOUT).split(512):
                update(*(part[rows] for part in batch))
    result = evaluate("__main__:act", "random", Rules(players=2), games=2000, luck=None)
    print("Against random:", result.games, "games,", result.win_rate, result.interval)
