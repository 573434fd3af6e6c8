"""With which observation does a stock MaskablePPO learn best? Four players, against `random`."""

import tempfile

import torch
from sb3_contrib import MaskablePPO

from aggravation_agents import evaluate, make_sb3_env
from aggravation_env import Rules

STEPS, GAMES = 200_000, 10_000

if __name__ == "__main__":
    torch.set_num_threads(1)
    for observation in ("holes", "board", "moves"):
        env = make_sb3_env(64, seed=0, observation=observation)
        model = MaskablePPO("MlpPolicy", env, n_steps=128, batch_size=512, seed=0).learn(STEPS)
        with tempfile.TemporaryDirectory() as folder:
            model.save(f"{folder}/model.zip")
            result = evaluate(f"{folder}/model.zip", "random", Rules(), GAMES, seed=2026, luck=None)
        print(
            f"{observation}: {result.win_rate:.1%} ({result.interval[0]:.1%} to {result.interval[1]:.1%})", flush=True
        )
