"""Train the benchmark's baselines, score them, and write the shipped scores, their curves and the picture.

Usage: python benchmarks/task_baselines.py [FOLDER]

It makes 100 runs, one on each core at a time. Finished ones are kept in FOLDER, by default runs/task-baselines, so
the command goes on where it was stopped. To train them all again, delete that folder.
"""

import itertools
import json
import multiprocessing
import runpy
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from sb3_contrib import MaskablePPO

from aggravation_agents import benchmark, make_sb3_env, train
from aggravation_agents.text import to_csv
from aggravation_env import TASK_IDS, get_task
from aggravation_env.util.files import write_atomically

ROOT = Path(__file__).parent.parent
SCORES = ROOT / "agents" / "evaluation" / "data" / "baselines.csv"
CURVES, PICTURE = ROOT / "docs" / "benchmark-curves.csv", ROOT / "docs" / "images" / "benchmark.png"
SEEDS, POINTS, CURVE_GAMES = range(5), 8, 1920


def stock_ppo(task, seed, watch):
    games = 128
    env = make_sb3_env(games, env_id=task.id)
    options = {"n_steps": 32, "batch_size": 1024, "n_epochs": 4, "gamma": 1, "gae_lambda": 0.7, "learning_rate": 2e-3}
    model = MaskablePPO("MlpPolicy", env, seed=seed * games, **options)
    env.seed(range(seed * games, (seed + 1) * games))  # the dice of the published scores
    watch(0, model)
    for _ in range(POINTS):
        model.learn(task.budget // POINTS, reset_num_timesteps=False)
        watch(model.num_timesteps, model)


def masked_dqn(task, seed, watch):
    learn = runpy.run_path(str(ROOT / "examples" / "masked_dqn.py"))["learn"]
    for steps, network in learn(task.id, seed, task.budget):
        if steps % (task.budget // POINTS) == 0:
            watch(steps, network)


def shipped_config(name):
    def method(task, seed, watch):
        unused = {"checkpoints": POINTS, "games": 1, "playoff_games": 1, "final_games": 1}
        with tempfile.TemporaryDirectory() as folder:
            settings = {"task": task.id, "seed": seed, "evaluation": unused}
            train(name, settings=settings, out=folder, callback=lambda at: watch(at.steps, at.player()))

    return method


# With a colour for the picture.
METHODS = {
    "TD": (shipped_config("benchmark-td"), "#009E73"),
    "track PPO": (shipped_config("benchmark"), "#0072B2"),
    "MaskablePPO": (stock_ppo, "#E69F00"),
    "masked DQN": (masked_dqn, "#CC79A7"),
}


def run(folder, task_id, method, seed):
    """Train one run, unless it is in the folder. Its last weights are scored, and no best checkpoint is chosen."""
    path, task = folder / f"{task_id}-{method.replace(' ', '-')}-{seed}.json", get_task(task_id)
    if not path.exists():
        torch.set_num_threads(1)
        curve, players, pauses, began = [], [], [], time.perf_counter()

        def watch(steps, player):
            paused = time.perf_counter()
            curve.append((steps, benchmark(task, player, games=CURVE_GAMES, threads=1).score))
            players.append(player)
            pauses.append(time.perf_counter() - paused)

        METHODS[method][0](task, seed, watch)
        seconds, result = time.perf_counter() - began - sum(pauses), benchmark(task, players[-1], threads=1)
        assert len(result.notes) == 1, result.notes  # that it is one seed
        (one,) = result.by_seed
        figures = dict(zip(("score", "low", "high", "win_rate"), (one.score, *one.interval, one.win_rate), strict=True))
        row = {"uses_model": one.uses_model, **{key: round(value, 5) for key, value in figures.items()}}
        write_atomically(path, json.dumps({"row": row | {"seconds": round(seconds)}, "curve": curve}))
        print(f"{task_id}, {method}, seed {seed}: {one.score:.3f} after {seconds:.0f} s", file=sys.stderr)
    return json.loads(path.read_text())


def write_csv(path, rows):
    write_atomically(path, to_csv(rows))


def draw(runs):
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    *panels, key = figure.subplots(2, 3, sharey=True).flat
    for axes, task in zip(panels, map(get_task, TASK_IDS), strict=True):
        for method, (_, colour) in METHODS.items():
            curves = np.array([runs[task.id, method, seed]["curve"] for seed in SEEDS])
            steps, scores = curves[0, :, 0], curves[:, :, 1]
            uses_model = runs[task.id, method, SEEDS[0]]["row"]["uses_model"]
            label = f"{method} (uses the rules' model)" if uses_model else method
            axes.plot(steps, scores.mean(0), "--" if uses_model else "-", color=colour, label=label)
            axes.fill_between(steps, scores.min(0), scores.max(0), color=colour, alpha=0.2, linewidth=0)
        axes.axhline(benchmark(task, "expert", games=24_000).score, color="gray", linestyle=":", label="expert")
        axes.axhline(1, color="gray", linewidth=1)
        axes.set(title=task.id, xlabel="steps", xlim=(0, task.budget), ylim=(-0.1, 1.05))
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.grid(alpha=0.3)
    for axes in panels[::3]:
        axes.set_ylabel("score")
    key.axis("off")
    key.legend(*panels[0].get_legend_handles_labels(), loc="center", title=f"Mean and range of {len(SEEDS)} seeds")
    figure.savefig(PICTURE, dpi=100)


def check_scale():
    for task in map(get_task, TASK_IDS):
        zero, one = (benchmark(task, player).score for player in ("random", task.reference))
        print(f"{task.id}: random scores {zero:z.4f}, and {task.reference} {one:.4f}", file=sys.stderr)
        assert abs(zero) < 0.001 and abs(one - 1) < 0.005  # another processor rounds the champion's values differently


def print_table():
    """As docs/benchmark.md has it. `expert` is no baseline, but gives the scale a mark."""
    over_all = benchmark(list(TASK_IDS), "expert")
    columns = [*over_all.by_task, over_all]
    rows = {name: [next(one for one in column.baselines if one.name == name) for column in columns] for name in METHODS}
    for name, cells in (rows | {"`expert`": columns}).items():
        print(f"| {name} |", *("{:.3f} ({:.3f} to {:.3f}) |".format(one.score, *one.interval) for one in cells))


if __name__ == "__main__":
    if len(sys.argv) > 2 or "-h" in sys.argv or "--help" in sys.argv:
        sys.exit(__doc__)
    folder = Path(sys.argv[1] if sys.argv[1:] else "runs/task-baselines")
    planned = list(itertools.product(TASK_IDS, METHODS, SEEDS))
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        runs = dict(zip(planned, pool.map(run, itertools.repeat(folder), *zip(*planned, strict=True)), strict=True))
    about = {key: dict(zip(("task", "method", "seed"), key, strict=True)) for key in planned}
    write_csv(SCORES, [about[key] | runs[key]["row"] for key in planned])
    points = ((key, steps, score) for key in planned for steps, score in runs[key]["curve"])
    write_csv(CURVES, [about[key] | {"steps": steps, "score": round(score, 3)} for key, steps, score in points])
    draw(runs)
    check_scale()
    print_table()
