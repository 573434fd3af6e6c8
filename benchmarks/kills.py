"""Kill training runs at random moments. Each must end exactly as a run that was left alone."""

import csv
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import torch._dynamo  # noqa: F401  (optimizers import it; once here is quicker than once for each kill)

from aggravation_agents import train
from aggravation_env.formats.checkpoint import load_checkpoint

KILLS = 50
# Most of such a run is spent saving, which is where a kill can do harm.
SETTINGS = ["steps=16384", "threads=1", "evaluation.checkpoints=16"]
SETTINGS += ["evaluation.games=20", "evaluation.final_games=20", "rules.players=2"]
CONFIGS = [
    {"ppo": {"games": 32, "opponents": "self,expert"}},
    {"ppo": {"games": 32, "opponents": "learner,random"}},
    {"algorithm": "td", "td": {"games": 32}},
    {"algorithm": "td", "td": {"games": 32, "opponents": "random"}},
]


def go_on(config, folder):
    train(config, settings=SETTINGS, out=folder, resume=(folder / "run.json").exists())


def outcome(folder):
    rows = [
        (row["steps"], row["win_rate"]) for row in csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    ]
    files = {path.name: load_checkpoint(path).tensors for path in folder.rglob("*.safetensors")}
    return rows, {name: {key: tensor.tobytes() for key, tensor in file.items()} for name, file in files.items()}


if __name__ == "__main__":
    chooser, kills, runs = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        for number, config in enumerate(CONFIGS):
            go_on(config, Path(scratch, f"whole-{number}"))
        while kills < KILLS:
            folder, number, runs = Path(scratch, f"killed-{runs}"), runs % len(CONFIGS), runs + 1
            while True:
                process = multiprocessing.get_context("fork").Process(target=go_on, args=(CONFIGS[number], folder))
                process.start()
                time.sleep(chooser.uniform(0, 1.5))
                process.kill()
                process.join()
                if process.exitcode == 0:
                    break
                if process.exitcode > 0:
                    sys.exit(f"{folder} could not be resumed")
                kills += 1
            if outcome(folder) != outcome(Path(scratch, f"whole-{number}")):
                sys.exit(f"{folder} differs from the run that was left alone")
    print(f"{kills} kills over {runs} runs: all checkpoints and metrics equal those of unbroken runs")
