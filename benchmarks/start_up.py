"""The seconds that a new process takes to import the package and take a first step, beside an earlier commit.

Usage: python benchmarks/start_up.py [COMMIT]. By default the release aa9ba40. The two versions take turns.
"""

import statistics
import subprocess
import sys
import tempfile
import time

from timing import ratio, two_versions

ROUNDS, WARM_STARTS = 3, 3
_AEC_STEP = "env.step(env.last()[0]['action_mask'].argmax())"
STARTS = {
    "AEC": ("ours.aggravation_v0.env()", _AEC_STEP),
    "AEC, six players": ("ours.aggravation_v0.env(players=6)", _AEC_STEP),
    "Gymnasium": ("gymnasium.make('Aggravation-v1')", "env.step(0)"),
}


def seconds(name, environment, cache):
    code = "import gymnasium, aggravation_env as ours; env = {}; env.reset(seed=0); {}".format(*STARTS[name])
    environment = {**environment, "NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, cwd=cache, env=environment)
    return time.perf_counter() - began


if __name__ == "__main__":
    with two_versions() as (versions, _):
        print("| | then | now | ratio |")
        for name in STARTS:
            times = {"cold": [], "warm": []}
            for _ in range(ROUNDS):
                with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
                    for cache in ["cold"] + ["warm"] * WARM_STARTS:
                        times[cache].append([seconds(name, *pair) for pair in zip(versions, (one, other), strict=True)])
            for cache, pairs in times.items():
                then, now = zip(*pairs, strict=True)
                medians = f"{statistics.median(then):.2f} | {statistics.median(now):.2f}"
                print(f"| {name}, {cache} | {medians} | {ratio(now, then)} |", flush=True)
