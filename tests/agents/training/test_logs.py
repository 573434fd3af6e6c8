"""Seeing a run learn: TensorBoard, the table of updates and the progress line."""

import contextlib
import csv
import io
import json
import re
import shutil
import subprocess
import sys
import time
import urllib.parse
import urllib.request

import pytest

from aggravation_agents import evaluate, train
from aggravation_agents.text import to_csv
from aggravation_env.util import reporting as progress
from support import stop_at, tiny

PPO_METRICS = {"policy_loss", "value_loss", "entropy", "kl", "clip_fraction", "explained_variance"}
ALWAYS = {"loss", "learning_rate", "steps_per_second", "running_win_rate"}


@contextlib.contextmanager
def tensorboard(folder):
    """A real server on loopback. Yields a function that waits until a tag has points at exactly some steps."""
    flags = [f"--logdir={folder}", "--host=127.0.0.1", "--port=0", "--reload_interval=1"]
    server = subprocess.Popen([sys.executable, "-m", "tensorboard.main", *flags], stderr=subprocess.PIPE, text=True)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def wait_for(tag, steps):
        query, found = urllib.parse.urlencode({"run": "run/tensorboard", "tag": tag}), None
        for _ in range(600):
            with contextlib.suppress(OSError), opener.open(f"{address}data/plugin/scalars/scalars?{query}") as answer:
                found = json.load(answer)
            if [step for _, step, _ in found or []] == list(steps):
                return [value for _, _, value in found]
            time.sleep(0.1)
        pytest.fail(f"TensorBoard shows {found} for {tag}")

    try:
        address = next(match[0] for line in server.stderr if (match := re.search(r"http://127\.0\.0\.1:\d+/", line)))
        yield wait_for
    finally:
        server.kill()
        server.wait()
        server.stderr.close()


def test_a_tensorboard_that_is_open_follows_a_run_through_a_crash(tmp_path):
    folder, config = tmp_path / "run", tiny(steps=8192, evaluation__checkpoints=4)
    with tensorboard(tmp_path) as wait_for:

        def watch(at):
            wait_for("evaluation/win_rate", range(0, at.steps + 1, 2048))
            if at.steps == 2048:
                shutil.copytree(folder, tmp_path.with_name(f"{tmp_path.name}-saved"), ignore=lambda *_: ["tensorboard"])
            return at.steps < 4096

        train(config, out=folder, callback=watch)
        # As if it had been killed after it logged 4,096 steps, and before it saved them.
        shutil.copytree(tmp_path.with_name(f"{tmp_path.name}-saved"), folder, dirs_exist_ok=True)
        run = train(resume=folder)
        for name in PPO_METRICS | ALWAYS - {"running_win_rate"}:
            shown = wait_for(f"train/{name}", range(1024, 8193, 1024))
            assert shown == pytest.approx([row[name] for row in run.updates], rel=1e-5)
        assert wait_for("evaluation/win_rate", range(0, 8193, 2048)) == pytest.approx(
            [row["win_rate"] for row in run.metrics]
        )


@pytest.mark.parametrize(("algorithm", "names"), [("ppo", PPO_METRICS), ("td", {"value_loss", "explained_variance"})])
def test_updates_are_logged_with_a_current_win_rate(tmp_path, monkeypatch, capsys, algorithm, names):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    own = {"games": 256, "rollout": 4, "batch_size": 512, "learning_rate": 0.01}
    config = tiny(
        algorithm, steps=80 * 1024, evaluation__checkpoints=1, evaluation__opponent="random", **{algorithm: own}
    )
    run = train(config | ({"ppo.opponents": "random"} if algorithm == "ppo" else {}), out=tmp_path, progress=True)
    rows = list(csv.DictReader((tmp_path / "updates.csv").read_text().splitlines()))
    assert [int(row["steps"]) for row in rows] == list(range(1024, run.steps + 1, 1024))
    assert all(rows[-1][name] for name in names | ALWAYS)
    lines = re.findall(r"won (\d+)% \((\d+)-(\d+)\) of ([\d,]+) ", capsys.readouterr().err)
    assert len(set(lines)) > 20
    rate, low, high, games = (int(word.replace(",", "")) for word in lines[-1])
    assert (rate, games) == (round(100 * run.updates[-1]["running_win_rate"]), run.updates[-1]["running_games"])
    # It lags a little, and PPO's policy samples.
    measured = 100 * evaluate(tmp_path / "latest.safetensors", "random", games=1000, luck="race").win_rate
    assert low > 50 and low - 5 < measured < high + 5


def test_a_long_run_logs_means_and_lost_events_come_back(tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from aggravation_agents.training import loop

    monkeypatch.setattr(loop, "LOGGED_UPDATES", 4)
    train(
        tiny("td", steps=8192, td__learning_rate=0.008, td__final_learning_rate=0), out=tmp_path, callback=stop_at(4096)
    )
    shutil.rmtree(tmp_path / "tensorboard")
    train(resume=tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/learning_rate")
    assert [event.step for event in events] == [2048, 4096, 6144, 8192]
    assert [event.value for event in events] == pytest.approx([0.0075, 0.0055, 0.0035, 0.0015])


@pytest.mark.parametrize("name", ["x\r=1+1", "x\n=1+1", "x\r\n@a", 'x,"=1', "=1+1", " +1", "\r-1", "\uff1d1+1"])
def test_a_name_in_a_csv_stays_one_cell_of_text(name):
    header, row = csv.reader(io.StringIO(to_csv([{name: name, "rate": -0.5}]), newline=""))
    assert (header, row) == ([row[0], "rate"], [name if name.startswith("x") else f"'{name}", "-0.5"])
