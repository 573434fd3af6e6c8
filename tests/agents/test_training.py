import csv
import errno
import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from aggravation_agents import compare, load_player
from aggravation_agents.folders import claimed
from aggravation_agents.training.config_file import SHIPPED, find_config, load_config
from aggravation_agents.training.learner import Learner
from aggravation_agents.training.run import Job
from aggravation_env import GameBatch
from aggravation_env.common.checkpoint import load_checkpoint
from support import TINY_RUN, command, random_legal, settings

TINY = settings(*TINY_RUN)
KINDS = {
    "ppo": ["two-player"],
    "pool": ["two-player", *settings("ppo.opponents={self=2,random=1}", "ppo.shaping=0")],
    "td": ["champion-two"],
}


def weights(folder):
    return {name: tensor.tobytes() for name, tensor in load_checkpoint(folder / "latest.safetensors").tensors.items()}


def metrics(folder):
    return [
        (row["steps"], row["win_rate"]) for row in csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    ]


def after_iterations(monkeypatch, count, action):
    iterate, calls = Learner.iterate, []

    def counted(learner):
        calls.append(1)
        if len(calls) == count + 1:
            action(learner)
        return iterate(learner)

    monkeypatch.setattr(Learner, "iterate", counted)


def test_the_run_folder(tiny_run):
    assert [steps for steps, _ in metrics(tiny_run)] == ["0", "2048", "4096"]
    about, report = (json.loads((tiny_run / name).read_text()) for name in ("run.json", "report.json"))
    assert (about["seed"], about["versions"]["numpy"]) == (0, np.__version__)
    assert (
        load_config(tiny_run / "config.toml").resolved() == load_config(find_config("two-player"), TINY_RUN).resolved()
    )
    assert load_checkpoint(tiny_run / "best.safetensors").steps == report["best_steps"]
    assert [result["opponents"] for result in report["results"]] == [["random"], ["expert"]]
    assert (tiny_run / "curve.png").read_bytes().startswith(b"\x89PNG")
    events = EventAccumulator(str(tiny_run / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("evaluation/win_rate")] == [0, 2048, 4096]


@pytest.mark.parametrize(("kind", "steps"), [("ppo", 60_000), ("td", 250_000)])
def test_a_short_run_beats_its_untrained_self(cli, tmp_path, kind, steps):
    assert (
        cli("train", *KINDS[kind], *TINY, *settings(f"steps={steps}", "evaluation.games=400"), "--out", "run").code == 0
    )
    untrained = min((tmp_path / "run" / "checkpoints").iterdir())
    assert compare(tmp_path / "run" / "latest.safetensors", untrained, games=4000, luck="race").verdict == "better"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_resume_ends_with_the_same_weights(cli, tmp_path, monkeypatch, kind, number):
    assert cli("train", *KINDS[kind], *TINY, "--out", "whole").code == 0
    after_iterations(monkeypatch, 2, lambda _: os.kill(os.getpid(), number))
    stopped = cli("train", *KINDS[kind], *TINY, "--out", "broken")
    assert stopped.code == 128 + number
    assert "Saved at 3,072 steps" in stopped.err
    assert cli("train", "--resume", "broken").code == 0
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    assert metrics(tmp_path / "broken") == metrics(tmp_path / "whole")


def test_a_killed_run_goes_on_without_gap_or_repeat(cli, tmp_path):
    arguments = ["train", "champion-two", *TINY, *settings("steps=16384", "evaluation.checkpoints=8")]
    process = subprocess.Popen(command(*arguments, "--out", "killed"), stderr=subprocess.DEVNULL)
    while process.poll() is None and len(list(tmp_path.glob("killed/checkpoints/step*"))) < 3:
        time.sleep(0.01)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert cli(*arguments, "--out", "killed", "--resume").code == cli(*arguments, "--out", "whole").code == 0
    assert weights(tmp_path / "killed") == weights(tmp_path / "whole")
    assert metrics(tmp_path / "killed") == metrics(tmp_path / "whole")


def test_a_run_is_never_overwritten_or_shared(cli, tmp_path, tiny_run):
    assert cli("train", "two-player", *TINY, "--out", tiny_run).refused("never overwrites", "--resume")
    assert cli("train", "--resume", tiny_run, "--set", "seed=1").refused("other settings for seed")
    with claimed(tmp_path / "busy"):
        assert cli("train", "two-player", *TINY, "--out", "busy").refused("in use")
    for seed in (0, 1):
        assert "luck-adjusted" in cli("train", "two-player", *TINY, "--set", f"seed={seed}").out
    assert weights(tiny_run) == weights(tmp_path / "runs/two-player") != weights(tmp_path / "runs/two-player-2")


@pytest.mark.parametrize("kind", ["ppo", "td"])
def test_a_nan_stops_the_run_before_it_is_saved(cli, tmp_path, monkeypatch, kind):
    after_iterations(
        monkeypatch,
        3,
        lambda learner: next(learner.networks.parameters()).register_hook(lambda grad: grad * torch.nan),
    )
    outcome = cli("train", *KINDS[kind], *TINY, "--out", "run")
    assert outcome.code == 1
    assert "not finite" in outcome.err
    assert load_checkpoint(tmp_path / "run" / "latest.safetensors").steps == 2048


def test_a_full_disk_keeps_the_last_good_checkpoint(cli, tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        after_iterations(patch, 3, lambda _: patch.setattr(os, "fsync", no_space))
        outcome = cli("train", "two-player", *TINY, "--out", "run")
    assert outcome.code == 1
    assert "Cannot write run/checkpoints" in outcome.err
    assert load_checkpoint(tmp_path / "run" / "latest.safetensors").steps == 2048
    assert not list(tmp_path.rglob("*.partial"))
    assert cli("train", "--resume", "run", "--json").json()["steps"] == 4096


def test_starting_from_a_checkpoint(cli, tmp_path, tiny_run):
    start = ["--set", f"start_from={tiny_run}"]
    assert cli("train", "two-player", *TINY, *start, "--out", "run").code == 0
    first, best = (
        load_checkpoint(min((tmp_path / "run/checkpoints").iterdir())),
        load_checkpoint(tiny_run / "best.safetensors"),
    )
    assert all(np.array_equal(first.tensors[name], best.tensors[name]) for name in best.tensors)
    assert cli("train", "quick", *start).refused("Rules(players=2)", "Rules(players=4)")
    assert cli("train", "two-player", *start, "--set", "ppo.hidden=[3]").refused("does not fit")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name a config"),
        (["quik"], "Did you mean 'quick'"),
        (["quick", "--set", "ppo.opponents=exprt"], "Did you mean 'expert'"),
        (["quick", "--set", "device=quantum"], "not available"),
        (["quick", "--resume"], "no run"),
        (["fine-tune"], "start_from"),
        (["quick", "--grid", "ppo.epochs=1,0"], "epochs"),
    ],
)
def test_bad_input_leaves_no_folder(cli, tmp_path, arguments, words):
    assert cli("train", *arguments).refused(words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", sorted({path.stem for path in SHIPPED.glob("*.toml")} - {"fine-tune"}))
def test_every_shipped_config_trains(cli, name):
    short = settings("steps=1024", "evaluation.checkpoints=1", "evaluation.games=12", "evaluation.final_games=12")
    assert cli("train", name, *TINY, *short, "--json").json()["steps"] == 1024


def test_regret_is_logged_on_the_solved_game(cli, tmp_path):
    assert cli("train", "solved", *TINY, "--set", "rules.marbles=1", "--out", "run").code == 0
    regrets = [float(row["regret"]) for row in csv.DictReader((tmp_path / "run/metrics.csv").read_text().splitlines())]
    assert regrets[0] > regrets[-1] > 0


def test_a_sweep_reports_the_mean_over_seeds(cli, tmp_path):
    arguments = [
        "train",
        "two-player",
        *TINY,
        "--seeds",
        "0,1",
        "--grid",
        "ppo.hidden=[8],[4,4]",
        "--out",
        "sweep",
    ]
    summary = cli(*arguments, "--json").json()
    assert [cell["set"] for cell in summary["settings"]] == [["ppo.hidden=[8]"], ["ppo.hidden=[4, 4]"]]
    cell = summary["settings"][1]
    rates = [json.loads((tmp_path / run / "report.json").read_text())["results"][0]["win_rate"] for run in cell["runs"]]
    assert cell["results"][0]["mean"] == pytest.approx(np.mean(rates))
    assert cli(*arguments).refused("never overwrites")
    shutil.rmtree(tmp_path / cell["runs"][1])
    assert cli(*arguments, "--resume", "--json").json() == summary


@pytest.mark.parametrize("kind", ["ppo", "td"])
def test_checkpoints_play_without_torch_as_they_do_with_it(tmp_path, kind):
    config = load_config(find_config("quick"), [*TINY_RUN, f"algorithm={kind}"])
    learner = Job.load(config).learner()
    learner.iterate()
    learner.checkpoint().save(tmp_path / "model.safetensors")
    player, batch = load_player(tmp_path / "model.safetensors"), GameBatch(size=64, seed=0)
    for seed in range(60):
        batch.step(random_legal(batch.action_masks(), np.random.default_rng(seed)))
    with torch.no_grad():
        if kind == "ppo":
            assert np.array_equal(
                player.act(batch.states), learner._model.policy(torch.tensor(batch.observe()), True)[0]
            )
        else:
            expected = learner.networks["value"](torch.tensor(batch.observe("values"))).softmax(1).numpy()
            found = [
                np.roll(player.win_chances(batch.game(row), before_roll=True), -batch.player[row]) for row in range(64)
            ]
            assert np.allclose(found, expected, atol=1e-6)


def test_shaping_is_given_the_discount():
    def rewards(gamma):
        env = Job.load(load_config(find_config("two-player"), [*TINY_RUN, f"ppo.gamma={gamma}"])).learner()._env
        return sum(env.step(env.action_masks().argmax(axis=1))[1] for _ in range(10))

    assert not np.allclose(rewards(1), rewards(0.5), atol=1e-3)
