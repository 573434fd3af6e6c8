"""How long commands take to end after one Ctrl-C, and how soon a tournament of 100 tells its time to go."""

import os
import signal
import subprocess
import sys
import tempfile
import time

LONG_UPDATES = "--set ppo.opponents=champion@2"
LONG_VALIDATION = "--set evaluation.opponent=champion@2"
# Each command, and the seconds after which it is interrupted.
COMMANDS = [
    ("evaluate champion@2 --threads 2", (1, 6)),
    ("evaluate champion@4 --against champion@3 --threads 2", (6,)),
    ("evaluate expert --games 1e8 --ray", (3, 15)),
    ("evaluate racer --exact --players 2 --marbles 2", (4, 20)),
    ("tournament champion@2 champion@3", (6,)),
    ("payoffs champion@2 expert", (6,)),
    ("exploit expert --coalition", (14,)),
    ("solve --arms 6", (3, 12)),
    ("train quick", (2, 5, 14)),
    ("train strong", (14,)),
    (f"train quick {LONG_UPDATES}", (20,)),
    (f"train quick {LONG_VALIDATION}", (14,)),
    ("train quick --seeds 0,1", (14,)),
    ("play --web --port 0", (6,)),
    ("play --opponents champion@4", (6,)),
]


def started(line, folder, **variables):
    environment = {**os.environ, "AGGRAVATION_CACHE": folder, **variables}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", "aggravation_agents", *line.split()]
    # A shell's background jobs ignore Ctrl-C, and pass that on.
    return subprocess.Popen(
        command, cwd=folder, env=environment, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
    )


def interrupt(process, label):
    process.send_signal(signal.SIGINT)
    began = time.perf_counter()
    process.wait()
    seconds, traceback = time.perf_counter() - began, "Traceback" in process.stderr.read()
    print(f"{label}: {seconds:.2f} s, exit code {process.returncode}{', with a traceback' * traceback}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cold = [(COMMANDS[0][0], (3, 6, 9), {"NUMBA_CACHE_DIR": folder})]
        for line, delays, variables in [*((*command, {}) for command in COMMANDS), *cold]:
            for delay in delays:
                process = started(line, folder, **variables)
                time.sleep(delay)
                interrupt(process, f"{line}, after {delay} s{', while compiling' * bool(variables)}")
        brief = "--set evaluation.checkpoints=99 --set evaluation.games=4 --set evaluation.final_games=4"
        started(f"train quick --out hundred --set ppo.games=8 --set steps=51200 {brief}", folder).communicate()
        began, process = time.perf_counter(), started("tournament hundred", folder)
        line = next(line for line in process.stderr if "to go" in line)
        interrupt(process, f"after {time.perf_counter() - began:.1f} s: {line.strip()}")
