"""The speed of training beside an earlier commit, in the same run, on both cores.

Usage: python benchmarks/training.py [COMMIT]. By default the release aa9ba40. It takes about twenty
minutes. The two versions take turns. Rates come from `metrics.csv`, between the first checkpoint and the last.
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import ratio, summary, two_versions

ROUNDS = 3
BRIEF = ["evaluation.checkpoints=1", "evaluation.games=4", "evaluation.final_games=4"]
# The earlier commit's own configs, for both versions.
RATES = {
    "PPO with its `quick` settings, steps/s": ("quick", "steps=800_000"),
    "the same on one thread": ("quick", "steps=500_000", "threads=1"),
    "TD with its `champion-two` settings, which have one thread, rolls/s": ("champion-two", "steps=1_000_000"),
    "the same on two threads": ("champion-two", "steps=1_000_000", "threads=2"),
}


def train(environment, config, *settings):
    """The seconds that the whole command takes, its report, and its rows of metrics."""
    with tempfile.TemporaryDirectory() as folder:
        words = [config, "--out", "run", "--json", *(word for setting in settings for word in ("--set", setting))]
        began, command = time.perf_counter(), [sys.executable, "-m", "aggravation_agents", "train", *words]
        done = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        rows = list(csv.DictReader(Path(folder, "run/metrics.csv").read_text().splitlines()))
        return time.perf_counter() - began, json.loads(done.stdout), rows


def steps_a_second(environment, config, *settings):
    first, last = train(environment, config, *BRIEF, *settings)[2]
    return int(last["steps"]) / (float(last["seconds"]) - float(first["seconds"]))


if __name__ == "__main__":
    with two_versions() as (versions, configs):
        print("| | then | now | ratio |")
        for name, (config, *settings) in RATES.items():
            path = configs / f"{config}.toml"
            for version in versions:
                train(version, path, *BRIEF, "steps=1")  # compile
            rounds = [[steps_a_second(version, path, *settings) for version in versions] for _ in range(ROUNDS)]
            then, now = zip(*rounds, strict=True)
            print(f"| {name} | {summary(then)} | {summary(now)} | {ratio(now, then)} |", flush=True)
        rounds = [[train(version, "quick", f"seed={seed}") for version in versions] for seed in range(ROUNDS)]
        then, now = ([seconds for seconds, _, _ in runs] for runs in zip(*rounds, strict=True))
        print(f"| `aggravation train quick`, seconds | {summary(then)} | {summary(now)} | {ratio(now, then)} |")
        for seed, runs in enumerate(rounds):
            rows = [report["results"][-1] for _, report, _ in runs]
            rates = [
                "{:.1%} ({:.1%} to {:.1%})".format(row["adjusted_win_rate"], *row["adjusted_interval"]) for row in rows
            ]
            print(
                f"| seed {seed} against `expert`, luck-adjusted, {rows[1]['games']:,} games | {' | '.join(rates)} | |"
            )
