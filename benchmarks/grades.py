"""Whether `grade` ranks players as their exact win rates against perfect play do, in the solved game.

The players are the built-in ones and the checkpoints of a short PPO run. It takes about ten minutes.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np

from aggravation_agents import grade, train
from aggravation_env import SCRIPTED_PLAYERS, Rules, exact_win_rate, load_player

RULES = Rules(players=2, marbles=2)
SEEDS, MANY = 100, 100_000
GAPS = (0, 0.005, 0.02, 0.05, 1)  # between two win rates


def players_in(folder):
    settings = {"rules.marbles": 2, "steps": 200_000, "evaluation.checkpoints": 8, "threads": 1}
    train("two-player", out=folder, settings=settings)
    checkpoints = sorted(Path(folder, "checkpoints").iterdir())
    named = [load_player(name, RULES) for name in ("perfect", "champion-v2", "race", *SCRIPTED_PLAYERS)]
    return named + [load_player(path, name=f"PPO {path.stem}") for path in checkpoints]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        players = players_in(Path(folder, "run"))
    rates, by_seed, true_regrets = [], [], []
    print(f"| player | win rate | regret in {MANY:,} positions | in 1,000 | intervals that hold the former |")
    for player in players:
        rates.append(exact_win_rate(player, "perfect", RULES))
        true_regrets.append(true := grade(player, positions=MANY, seed=SEEDS).mean_regret)
        grades = [grade(player, seed=seed) for seed in range(SEEDS)]
        by_seed.append([one.mean_regret for one in grades])
        held = np.mean([one.interval[0] <= true <= one.interval[1] for one in grades])
        usual = "{:.3%} ({:.3%} to {:.3%})".format(grades[0].mean_regret, *grades[0].interval)
        print(f"| {player.name} | {rates[-1]:.2%} | {true:.3%} | {usual} | {held:.0%} |", flush=True)
    pairs = [(one, other) for one, other in itertools.permutations(range(len(players)), 2) if rates[one] > rates[other]]
    print(f"| gap | pairs | in the right order with {MANY:,} positions | with 1,000, over {SEEDS} seeds |")
    for low, high in itertools.pairwise(GAPS):
        apart = [(one, other) for one, other in pairs if low < rates[one] - rates[other] <= high]
        right = sum(true_regrets[one] < true_regrets[other] for one, other in apart)
        share = np.mean([np.less(by_seed[one], by_seed[other]) for one, other in apart])
        print(f"| {low:.1%} to {high:.1%} | {len(apart)} | {right} | {share:.1%} |")
    for one, other in pairs:
        if true_regrets[one] >= true_regrets[other]:
            print(f"{players[one].name} wins more than {players[other].name}, but has more regret.")
