"""What an evaluation costs, beside an earlier commit, on one core.

Usage: python benchmarks/evaluation.py [COMMIT]. By default the release aa9ba40. It takes about five minutes.
The earlier commit trains the checkpoint that both evaluate, and the two versions take turns.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time

from timing import ratio, two_versions

ROUNDS, GAMES, HALF_WIDTH = 15, 5760, 0.005


def serve():
    """For each seed on stdin: the CPU seconds of a game, and the games that half a point needs."""
    from aggravation_agents import evaluate

    for seed in sys.stdin:
        began = time.process_time()
        low, high = evaluate("run", "expert", games=GAMES, seed=int(seed), threads=1).adjusted_interval
        needed = GAMES * ((high - low) / 2 / HALF_WIDTH) ** 2
        print(json.dumps([(time.process_time() - began) / GAMES, needed]), flush=True)


def ask(worker, seed):
    print(seed, file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


if __name__ == "__main__" and sys.argv[1:] == ["--serve"]:
    serve()
elif __name__ == "__main__":
    with two_versions() as (versions, configs), tempfile.TemporaryDirectory() as folder:
        train = [sys.executable, "-m", "aggravation_agents", "train", configs / "quick.toml", "--out", "run"]
        subprocess.run(train, cwd=folder, env=versions[0], check=True, capture_output=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": folder}
        workers = [subprocess.Popen([sys.executable, __file__, "--serve"], env=env, **pipes) for env in versions]
        _warm_up, *rounds = ([ask(worker, seed) for worker in workers] for seed in range(ROUNDS + 1))
        for worker in workers:
            worker.communicate()
    print("| | then | now | ratio |")
    for name, figure in {
        "microseconds a game": lambda seconds, games: 1e6 * seconds,
        "games for half a point": lambda seconds, games: games,
        "CPU milliseconds for half a point": lambda seconds, games: 1e3 * seconds * games,
    }.items():
        then, now = ([figure(*found) for found in version] for version in zip(*rounds, strict=True))
        print(f"| {name} | {statistics.median(then):,.0f} | {statistics.median(now):,.0f} | {ratio(now, then)} |")
