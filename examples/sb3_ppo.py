"""Stock MaskablePPO on the Gymnasium view. Usage: python examples/sb3_ppo.py [STEPS]"""

import sys

from sb3_contrib import MaskablePPO

from aggravation_agents import evaluate, make_sb3_env
from aggravation_env import Rules

env = make_sb3_env(num_envs=64, env_id="Aggravation-v1", players=2, opponents="random", skip_forced=True)
model = MaskablePPO(
    "MlpPolicy",
    env,
    n_steps=32,
    batch_size=512,
    n_epochs=4,
    gamma=1,
    gae_lambda=0.8,
    learning_rate=2e-3,
    seed=0,
)


def act(observations, masks):
    return model.predict(observations, action_masks=masks, deterministic=True)[0]


if __name__ == "__main__":
    model.learn(int(sys.argv[1]) if sys.argv[1:] else 200_000)
    result = evaluate("__main__:act", "random", Rules(players=2), games=2000, luck=None)
    print("Against random:", result.games, "games,", result.win_rate, result.interval)
