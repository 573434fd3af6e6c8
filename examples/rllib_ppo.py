"""RLlib's multi-agent PPO, by self-play. Usage: python examples/rllib_ppo.py [STEPS]"""

import sys

import torch
from ray.rllib.algorithms.ppo import PPOConfig

from aggravation_agents import configure_rllib, evaluate, local_ray
from aggravation_env import Rules

BATCH = 2000
config = (
    configure_rllib(PPOConfig(), players=2, skip_forced=True, shaping=1.0)
    .env_runners(num_env_runners=0)
    .training(train_batch_size_per_learner=BATCH, minibatch_size=500, num_epochs=4, lr=2e-3, gamma=1, lambda_=0.8)
    .debugging(seed=0)
)


def act(observations, masks):
    seen = {"observation": torch.as_tensor(observations), "action_mask": torch.as_tensor(masks)}
    return algorithm.get_module("shared").forward_inference({"obs": seen})["action_dist_inputs"].argmax(1).numpy()


if __name__ == "__main__":
    with local_ray():
        algorithm = config.build_algo()
        for _ in range(0, int(sys.argv[1]) if sys.argv[1:] else 40_000, BATCH):
            algorithm.train()
        result = evaluate("__main__:act", "random", Rules(players=2), games=2000, luck=None)
        print("Against random:", result.games, "games,", result.win_rate, result.interval)
