import csv
import errno
import json
import os
import pickle
import random
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from aggravation_agents import compare, evaluate, train
from aggravation_agents.config.reading import SHIPPED, find_config, load_config, overrides_from
from aggravation_agents.folders import claimed
from aggravation_agents.training.job import Job
from aggravation_agents.training.learner import Learner
from aggravation_env import InputError, Rules, make_player
from aggravation_env.formats.checkpoint import load_checkpoint
from support import TINY_RUN, command, sampled_states, settings, stop_at, stored_tensors, tiny

TINY = settings(*TINY_RUN)
KINDS = {
    "ppo": ["two-player"],
    "pool": ["two-player", *settings("ppo.opponents={self=2,random=1}", "ppo.shaping=0")],
    "td": ["champion-two"],
}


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
        load_config(tiny_run / "config.toml").resolved()
        == load_config(find_config("two-player"), overrides_from(TINY_RUN)).resolved()
    )
    assert load_checkpoint(tiny_run / "best.safetensors").steps == report["best_steps"]
    assert [result["opponents"] for result in report["results"]] == [["random"], ["expert"]]
    assert (tiny_run / "curve.png").read_bytes().startswith(b"\x89PNG")
    events = EventAccumulator(str(tiny_run / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("evaluation/win_rate")] == [0, 2048, 4096]


@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 40_000), ("td", 80_000)])
def test_a_short_run_beats_its_untrained_self_and_wins_the_playoff(tmp_path, algorithm, steps):
    config = tiny(algorithm, steps=steps, evaluation__checkpoints=1, evaluation__playoff_games=400)
    run = train(config, settings={f"{algorithm}.learning_rate": 0.01}, out=tmp_path)
    assert run.report["best_steps"] == run.steps
    assert compare(run.folder, min((tmp_path / "checkpoints").iterdir()), games=4000, luck="race").verdict == "better"
    if algorithm == "ppo":
        assert evaluate(run.folder, "random", games=400, luck="race").adjusted_interval[0] > 0.85


@pytest.mark.parametrize(("kind", "number"), [("pool", signal.SIGINT), ("td", signal.SIGTERM)])
def test_a_signal_saves_and_resume_ends_with_the_same_weights(cli, tmp_path, monkeypatch, kind, number):
    assert cli("train", *KINDS[kind], *TINY, "--out", "whole").code == 0
    after_iterations(monkeypatch, 2, lambda _: os.kill(os.getpid(), number))
    stopped = cli("train", *KINDS[kind], *TINY, "--out", "broken")
    assert stopped.code == 128 + number
    assert "Saved at 3,072 steps" in stopped.err
    assert cli("train", "--resume", "broken").code == 0
    assert stored_tensors(tmp_path / "broken") == stored_tensors(tmp_path / "whole")
    assert metrics(tmp_path / "broken") == metrics(tmp_path / "whole")


def test_a_killed_run_goes_on_without_gap_or_repeat(cli, tmp_path):
    arguments = ["train", "champion-two", *TINY, *settings("steps=16384", "evaluation.checkpoints=8")]
    process = subprocess.Popen(command(*arguments, "--out", "killed"), stderr=subprocess.DEVNULL)
    while process.poll() is None and len(list(tmp_path.glob("killed/checkpoints/step*"))) < 3:
        time.sleep(0.01)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert cli(*arguments, "--out", "killed", "--resume").code == cli(*arguments, "--out", "whole").code == 0
    assert stored_tensors(tmp_path / "killed") == stored_tensors(tmp_path / "whole")
    assert metrics(tmp_path / "killed") == metrics(tmp_path / "whole")


def test_a_run_is_never_overwritten_or_shared(cli, tmp_path, tiny_run):
    assert cli("train", "two-player", *TINY, "--out", tiny_run).refused("never overwrites", "--resume")
    assert cli("train", "--resume", tiny_run, "--set", "seed=1").refused("other settings for seed")
    with claimed(tmp_path / "busy"):
        assert cli("train", "two-player", *TINY, "--out", "busy").refused("in use")
    shutil.copytree(tiny_run, "runs/two-player")
    assert "luck-adjusted" in cli("train", "two-player", *TINY, "--set", "seed=1").out
    assert (
        stored_tensors(tiny_run)
        == stored_tensors(tmp_path / "runs/two-player")
        != stored_tensors(tmp_path / "runs/two-player-2")
    )


@pytest.mark.parametrize("kind", ["ppo", "td"])
def test_a_nan_stops_the_run_before_it_is_saved(cli, tmp_path, monkeypatch, kind):
    after_iterations(
        monkeypatch,
        3,
        lambda learner: next(learner.network.parameters()).register_hook(lambda grad: grad * torch.nan),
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
    assert cli("train", "two-player", *TINY, *start, "--set", "steps=1", "--out", "run").code == 0
    first, best = (
        load_checkpoint(min((tmp_path / "run/checkpoints").iterdir())),
        load_checkpoint(tiny_run / "best.safetensors"),
    )
    assert all(np.array_equal(first.tensors[name], best.tensors[name]) for name in best.tensors)
    assert cli("train", "quick", *start).refused("Rules(players=2)", "Rules(players=4)")
    assert cli("train", "two-player", *start, "--set", "ppo.hidden=[3]").refused("does not fit", "hidden = [64, 32]")


@pytest.mark.parametrize("rules", [Rules(2), Rules(2, shortcuts=False), Rules(2, marbles=2)], ids=repr)
def test_starting_from_the_champion(tmp_path, rules):
    config = tiny("td", start_from="champion", td__hidden=[256, 64], rules=rules)
    first = train(config, out=tmp_path, callback=stop_at(0)).player().network.layers
    for found, expected in zip(first, make_player("champion", Rules(2)).network.layers, strict=True):
        assert np.array_equal(found[0], expected[0]) and np.array_equal(found[1], expected[1])


@pytest.mark.parametrize(("algorithm", "name"), [("td", "champion"), ("mixed_td", "Champion-v2")])
def test_a_pooled_network_starts_from_v2(tmp_path, algorithm, name):
    vary = {"mixed_td__vary": {"players": [2, 3]}} if algorithm == "mixed_td" else {}
    widths = {f"{algorithm}__hidden": [64, 128, 32, 32]}
    config = tiny(algorithm, start_from=name, observation="marbles", network="pooled", **widths, **vary)
    run = train(config, out=tmp_path, callback=stop_at(0))
    for rules in [Rules(2), Rules(3)] if vary else [Rules(2)]:
        states = sampled_states(rules, 20)
        expected = make_player("champion-v2", rules).values(states)
        assert run.player(rules=rules).values(states) == pytest.approx(expected, abs=1e-5)


def test_weights_from_other_rules_are_taken_if_they_fit(tmp_path, tiny_run):
    train(tiny(start_from=tiny_run, rules__safe_stars=True), out=tmp_path, callback=stop_at(0))
    assert stored_tensors(tmp_path, "best.safetensors") == stored_tensors(tiny_run, "best.safetensors")
    for config, words in [
        (tiny("td", start_from="champion"), r"td.hidden = \[256, 64\]"),
        (tiny("td", start_from="champion", td__hidden=[256, 64], rules__arms=6), "does not fit"),
        (tiny(start_from="champion"), "algorithm = 'td'"),
        (tiny("td", start_from="champion", rules__players=3), "observation = 'marbles', network = 'pooled'"),
        (tiny("td", start_from="champion-v1", rules__players=3), "Use champion-v2"),
    ]:
        with pytest.raises(InputError, match=words):
            train(config, out=tmp_path / "refused")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name a config"),
        (["--seeds", "0,1"], "needs its config"),
        (["quik"], "Did you mean 'quick'"),
        (["quick", "--set", "ppo.opponents=exprt"], "Did you mean 'expert'"),
        (["quick", "--set", "device=quantum"], "not available"),
        (["quick", "--resume"], "no run"),
        (["fine-tune"], "start_from"),
        (["quick", "--grid", "ppo.epochs=1,0"], "epochs"),
        (["quick", "--grid", "device=cpu,quantum"], "With device=quantum: "),
    ],
)
def test_bad_input_leaves_no_folder(cli, tmp_path, arguments, words):
    assert cli("train", *arguments).refused(words)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*has no effect")
@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.toml")))
def test_every_shipped_config_learns_from_a_rollout(name):
    own = {"fine-tune": ["start_from=''"], "champion-v2": ["mixed_td.games=4", "mixed_td.draws=2"]}.get(name, [])
    own += ["rules.marbles=1"] * (name in ("solved", "champion-small"))  # far quicker to solve
    short = overrides_from([*TINY_RUN, "ppo.games=4", "td.games=4", *own])
    assert Learner(Job.load(load_config(find_config(name), short))).iterate().metrics["loss"]


def test_regret_is_logged_on_the_solved_game(cli, tmp_path):
    assert cli("train", "solved", *TINY, "--set", "rules.marbles=1", "--out", "run").code == 0
    regrets = [float(row["regret"]) for row in csv.DictReader((tmp_path / "run/metrics.csv").read_text().splitlines())]
    assert regrets[0] > regrets[-1] > 0


def test_train_from_python_is_the_command(tmp_path, tiny_run):
    seen, threads, random_state = [], torch.get_num_threads(), torch.random.get_rng_state()
    with pytest.warns(UserWarning, match="no effect"), torch.no_grad():
        run = train("two-player", settings=TINY_RUN, out=tmp_path, callback=seen.append)
    assert stored_tensors(run.folder) == stored_tensors(tiny_run)
    assert (run.steps, run.finished, run.report) == (4096, True, json.loads((tmp_path / "report.json").read_text()))
    assert [progress.metrics for progress in seen] == run.metrics
    assert [(str(row["steps"]), str(row["win_rate"])) for row in run.metrics] == metrics(tmp_path)
    assert [progress.player().training_steps for progress in seen] == [0, 2048, 4096]
    assert run.player().training_steps == run.report["best_steps"]
    assert threads == torch.get_num_threads() and torch.equal(random_state, torch.random.get_rng_state())


def test_a_callback_ends_a_run_that_can_be_resumed(tmp_path):
    def fail(progress):
        torch.rand(3), np.random.rand(3)
        if progress.steps == 4096:
            raise ZeroDivisionError

    whole = train(tiny(), out=tmp_path / "whole")
    part = train(tiny(), out=tmp_path / "part", callback=stop_at(2048))
    assert (part.steps, part.finished, part.report) == (2048, False, None)
    with pytest.raises(ZeroDivisionError):
        train(resume=part.folder, callback=fail)
    assert train(resume=part.folder).report["best_steps"] == whole.report["best_steps"]
    assert stored_tensors(part.folder) == stored_tensors(whole.folder)


def test_the_seed_of_the_report_reproduces_its_row(cli, tiny_run):
    for row in json.loads((tiny_run / "report.json").read_text())["results"]:
        flags = ["--opponents", row["opponents"][0], "--games", row["games"], "--seed", row["seed"], "--json"]
        assert cli("evaluate", tiny_run, *flags).json() == row


@pytest.mark.parametrize(
    "config",
    [
        tiny(steps=99, ppo__games=11, ppo__rollout=3, ppo__batch_size=16),
        tiny(steps=9, ppo__games=3, ppo__rollout=1, ppo__batch_size=2, ppo__hidden=1, ppo__value_hidden=1),
        tiny(steps=4, ppo__games=1, ppo__rollout=2, ppo__gamma=0, ppo__shaping=0, ppo__entropy=0, seed=2**63 - 1),
        tiny(steps=1, rules__marbles=1, ppo__opponents="self", ppo__pool_size=16, evaluation__checkpoints=1000),
        tiny(steps=1, rules=Rules(5, marbles=3), observation="board", ppo__hidden=8, evaluation__games=1),
        tiny(steps=1, rules=Rules(6, teams=3), observation="holes", ppo__skip_forced=False, evaluation__final_games=1),
        tiny("td", steps=6, td__games=1, td__rollout=3, td__batch_size=2, threads=3, td__exploration=1),
        tiny(
            "td",
            steps=1,
            rules=Rules(teams=2),
            observation="board",
            td={"exploration": 0, "average_dice": False, "trace": 1},
        ),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_valid_setting_trains(tmp_path, config):
    run = train(config, settings={"evaluation.playoff_games": 2}, out=tmp_path)
    assert run.finished and run.steps >= config["steps"]
    assert all(np.isfinite(list(row.values())).all() for row in run.updates)


def test_no_setting_of_the_evaluation_changes_the_weights(tmp_path):
    def weights(name, **changes):
        config = tiny(steps=1024, ppo__opponents="self", ppo__rollout=4, **changes)
        train(config, out=tmp_path / name, callback=stop_at(1024))
        return stored_tensors(tmp_path / name, "checkpoints/step-000000001024.safetensors")

    others = {"checkpoints": 5, "opponent": "champion", "games": 7, "final_games": 9, "playoff_games": 3}
    usual = weights("usual")
    assert weights("other", evaluation=others | {"report": ["racer"]}) == usual
    assert weights("renewed less", ppo__pool_renewals=2) != usual
    shown = {"player": (bot := lambda x, masks: masks.argmax(1)), "observation": "holes"}
    with pytest.raises(InputError, match=r"observation only under \[evaluation\]"):
        train(tiny(ppo__opponents=[bot], evaluation__opponent=shown), out=tmp_path / "refused")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_training_leaves_the_global_generators_alone(tmp_path, monkeypatch, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this needs a GPU")

    def generators():
        on_gpus = [state.tolist() for state in torch.cuda.get_rng_state_all()]
        return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist(), on_gpus

    reseeded, before = [], generators()
    if not torch.cuda.is_available():  # torch would keep the seed for a GPU that is first used later
        monkeypatch.setattr(torch.cuda, "manual_seed_all", reseeded.append)
    for algorithm in ("ppo", "td"):
        train(tiny(algorithm, device=device, steps=1024), out=tmp_path / algorithm)
    assert (generators(), reseeded) == (before, [])
