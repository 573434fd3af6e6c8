"""Tianshou's PPO, by self-play. Usage: python examples/tianshou_ppo.py [STEPS]"""

import logging
import sys

import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.torch_utils import policy_within_training_step
from torch import nn

from aggravation_agents import evaluate, make_tianshou_env, split_tianshou_seats
from aggravation_env import Rules

GAMES = 32
logging.getLogger("tianshou").setLevel(logging.ERROR)  # it warns of rewards with one entry for each seat
torch.manual_seed(0)
envs = DummyVectorEnv([lambda: make_tianshou_env(players=2, skip_forced=True, shaping=1.0)] * GAMES)
inputs, action_space = envs.observation_space[0]["observation"].shape[0], envs.action_space[0]


class Critic(nn.Sequential):
    def __init__(self, outputs=1):
        super().__init__(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, outputs))

    def forward(self, seen):
        return super().forward(torch.as_tensor(seen.obs))


class Actor(Critic):
    def forward(self, seen, state=None, info=None):
        return super().forward(seen).masked_fill(torch.as_tensor(seen.mask) == 0, -1e4), state


actor = Actor(action_space.n)
policy = ProbabilisticActorPolicy(
    actor=actor,
    dist_fn=lambda logits: torch.distributions.Categorical(logits=logits),
    action_space=action_space,
    action_scaling=False,
)
algorithm = PPO(policy=policy, critic=Critic(), optim=AdamOptimizerFactory(lr=2e-3), gamma=1, gae_lambda=0.8)


def act(observations, masks):
    return actor(Batch(obs=observations, mask=masks))[0].argmax(1).numpy()


if __name__ == "__main__":
    envs.seed(0)
    collector = Collector(algorithm, envs, VectorReplayBuffer(1000 * GAMES, GAMES))
    while collector.collect_step < (int(sys.argv[1]) if sys.argv[1:] else 60_000):
        with policy_within_training_step(policy):
            collector.reset(reset_stats=False)
            collector.collect(n_episode=GAMES)
            algorithm.update(split_tianshou_seats(collector.buffer), batch_size=512, repeat=4)
    result = evaluate("__main__:act", "random", Rules(players=2), games=2000, luck=None)
    print("Against random:", result.games, "games,", result.win_rate, result.interval)
