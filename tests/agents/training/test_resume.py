"""No run is harmed: what `--resume` needs, what it refuses, and which folder it takes."""

import dataclasses
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from aggravation_agents import train
from aggravation_agents.folders import new_numbered
from aggravation_agents.training.loop import Examiner
from aggravation_env import InputError
from aggravation_env.formats.checkpoint import load_checkpoint
from support import TINY_RUN, files_in, settings, stop_at, stored_tensors, tiny


@pytest.fixture
def run(cli, tiny_run, tmp_path):
    return Path(shutil.copytree(tiny_run, tmp_path / "run").name)


def remove(folder, names):
    for name in names.split():
        shutil.rmtree(folder / name) if (folder / name).is_dir() else (folder / name).unlink()


def refused_without_a_change(cli, arguments, *words):
    before = files_in(Path.cwd())
    return cli("train", *arguments).refused(*words) and files_in(Path.cwd()) == before


@pytest.mark.parametrize(
    "lost",
    [
        "latest.safetensors",
        "latest.safetensors checkpoints",
        "latest.safetensors checkpoints report.json metrics.csv",
        "latest.safetensors best.safetensors report.json metrics.csv",
    ],
)
def test_a_run_without_its_latest_checkpoint_does_not_begin_again(cli, run, lost):
    remove(run, lost)
    assert refused_without_a_change(cli, ["--resume", run], "lost its latest")


def test_an_old_latest_checkpoint_does_not_overwrite_newer_files(cli, run):
    old = (run / "latest.safetensors").read_bytes()
    assert cli("train", "--resume", run, "--set", "steps=8192").code == 0
    (run / "latest.safetensors").write_bytes(old)
    assert refused_without_a_change(cli, ["--resume", run], "from later")


def test_the_winner_of_a_playoff_stays_best_until_something_beats_it(tmp_path, monkeypatch):
    rates = {0: 0.5, 2048: 0.3, 4096: 0.4, 6144: 0.2, 8192: 0.35}
    validate = Examiner.validate
    monkeypatch.setattr(Examiner, "validate", lambda self, at: validate(self, at) | {"win_rate": rates[at.steps]})
    monkeypatch.setattr(Examiner, "play_off", lambda _, finalists: next(one for one in finalists if one.steps == 2048))
    assert train(tiny(), out=tmp_path).report["best_steps"] == 2048
    best, longer = [], {"steps": 12288, "evaluation.checkpoints": 2}

    def watch(progress):
        best.append(load_checkpoint(tmp_path / "best.safetensors").steps)
        return False

    train(resume=tmp_path, settings=longer, callback=watch)
    assert best == [2048]
    assert not (tmp_path / "report.json").exists()
    assert json.loads((tmp_path / "report-000000004096.json").read_text())["best_steps"] == 2048


@pytest.mark.parametrize(
    "config", [tiny(ppo__opponents="self,racer", evaluation__checkpoints=4), tiny("td", steps=2048)]
)
def test_the_latest_checkpoint_is_all_that_resume_needs(tmp_path, config):
    whole, moved = train(config, out=tmp_path / "whole"), tmp_path / "moved"
    train(config, out=tmp_path / "part", callback=stop_at(config["steps"] // 2))
    moved.mkdir()
    shutil.copy(tmp_path / "part" / "latest.safetensors", moved)
    resumed = train(resume=moved / "latest.safetensors")
    assert [row["loss"] for row in resumed.metrics] == [row["loss"] for row in whole.metrics]
    for name in ("latest.safetensors", "best.safetensors"):
        assert stored_tensors(moved, name) == stored_tensors(whole.folder, name)
    assert {path.name for path in moved.iterdir()} == {path.name for path in whole.folder.iterdir()}


def test_resuming_a_finished_run_keeps_its_result(cli, run):
    kept = {name: (run / name).read_bytes() for name in ("best.safetensors", "latest.safetensors", "report.json")}
    remove(run, "checkpoints metrics.csv")
    assert cli("train", "--resume", run, "--json").json()["results"] == json.loads(kept["report.json"])["results"]
    assert {name: (run / name).read_bytes() for name in kept} == kept
    assert (run / "metrics.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--resume", "run", "--set", "steps=4000"], "already done 4,096"),
        (["--resume", "run", "--set", "ppo.epochs=3"], "other settings for ppo.epochs"),
        (["--resume", "run", "--set", "ppo.opponents=random,careful,hunter,expert=6"], "ppo.opponents"),
        (["--resume", "run", "--set", "network=mlp"], "other settings for network"),
        (["--resume", "run", "--set", "device=quantum"], "not available"),
        (["--resume", "run", "--out", "Typo"], "its own folder"),
        (["--resume", "--out", "Typo"], "no run to resume in Typo"),
        (["two-player", *settings(*TINY_RUN), "--resume", "--out", "Typo"], "no run to resume in Typo"),
        (["champion-two", "--resume", "--out", "run"], "other settings for algorithm"),
        (["run"], "Add --resume"),
    ],
)
def test_a_refused_command_changes_no_file(cli, run, arguments, words):
    assert refused_without_a_change(cli, arguments, words)
    assert not Path("Typo").exists()


def test_an_opponent_that_was_replaced_is_refused(cli, run, write_module):
    text = "import numpy as np\nW = np.load('w.npy')\ndef act(observations, masks):\n    return (masks * W).argmax(1)"
    write_module("bots", text)
    np.save("w.npy", np.arange(1, 21))
    train(tiny(ppo__opponents="run", evaluation__opponent="bots:act"), out="mine", callback=stop_at(2048))
    write_module("bots", text + "  # the same moves")
    best = (run / "best.safetensors").read_bytes()
    shutil.copy(run / "latest.safetensors", run / "best.safetensors")
    assert refused_without_a_change(cli, ["--resume", "mine"], "opponent run is not the one")
    (run / "best.safetensors").write_bytes(best)
    np.save("w.npy", np.arange(20, 0, -1))
    assert refused_without_a_change(cli, ["--resume", "mine"], "opponent bots:act is not the one")
    np.save("w.npy", np.arange(1, 21))
    write_module("bots", text + "  # the same moves")
    assert cli("train", "--resume", "mine").code == 0


TWO_WAYS = """
class Bot:
    def choose(self, game):
        return game.legal_moves()[-1]
"""


def test_a_resumed_run_may_be_told_how_its_opponent_was_played(cli, write_module):
    write_module("bots", TWO_WAYS)
    for name, callback in ("whole", None), ("mine", stop_at(2048)):
        train(tiny(ppo__opponents="bots:Bot"), out=name, callback=callback)
    write_module("bots", TWO_WAYS + "    def act(self, states):\n        return states.action_masks().argmax(1)")
    assert refused_without_a_change(cli, ["--resume", "mine"], "ppo.opponents.bots:Bot.method=")
    told = ["--resume", "mine", "--set"]
    assert refused_without_a_change(cli, [*told, "ppo.opponents.bots:Bot.method=act"], "is not the one")
    assert cli("train", *told, "ppo.opponents.bots:Bot.method=choose").code == 0
    assert stored_tensors("mine") == stored_tensors("whole")
    assert cli("train", "--resume", "mine").code == 0
    assert refused_without_a_change(cli, [*told, "ppo.opponents.bots:Bot.method=act"], "other settings")


@pytest.mark.parametrize(("key", "value"), [("opponent", "bots:Bot"), ("report", ["bots:Bot"])])
def test_the_setting_that_a_refusal_offers_for_a_judge_resumes_the_run(cli, write_module, key, value):
    write_module("bots", TWO_WAYS)
    train(tiny(**{f"evaluation__{key}": value}), out="mine", callback=stop_at(2048))
    write_module("bots", TWO_WAYS + "    def act(self, states):\n        return states.action_masks().argmax(1)")
    offered = " ".join(cli("train", "--resume", "mine").err.split()).partition("--set '")[2].partition("'")[0]
    assert cli("train", "--resume", "mine", "--set", offered.replace("METHOD", "choose")).code == 0


def test_a_stored_run_keeps_an_opponent_whose_folder_has_a_built_in_name(run):
    """Release 0.1.0 took `race` for a folder of that name, and stored its digest."""
    shutil.copytree(run, "race")
    for name, callback in ("whole", None), ("mine", stop_at(2048)):
        train(tiny(ppo__opponents="./race"), out=name, callback=callback)
    latest = load_checkpoint("mine/latest.safetensors")
    config, resume = json.loads(json.dumps([latest.config, latest.resume]).replace("./race", "race"))
    dataclasses.replace(latest, config=config, resume=resume).save("mine/latest.safetensors")
    Path("mine/config.toml").unlink()
    train(resume="mine")
    assert stored_tensors("mine") == stored_tensors("whole")


def test_relative_paths_hold_from_another_folder_and_after_a_move(run, tmp_path, monkeypatch):
    for folder in ("project", "elsewhere"):
        (tmp_path / folder).mkdir()
    shutil.move(run, "project/rival")
    monkeypatch.chdir(tmp_path / "project")
    train(tiny(ppo__opponents="rival", start_from="rival"), out="mine", callback=stop_at(0))
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert train(resume="../project/mine", callback=stop_at(2048)).steps == 2048
    (tmp_path / "project").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="rival"):
        train(resume="../moved/mine")
    monkeypatch.chdir(tmp_path / "moved")
    assert train(resume="mine").finished


def test_each_path_and_module_is_found_by_itself(run, tmp_path, monkeypatch, write_module):
    """The modules stay where the run began. The opponent moves with the user, and a stranger takes another's name."""
    write_module("nets", "from torch import nn\ndef make(rules, size): return nn.Sequential(nn.Linear(size, 2))")
    write_module("ways", "from aggravation_agents.training.algorithms.td import TD\nclass Mine(TD): pass")
    shutil.copytree(run, "judge")
    opponents = {"evaluation__opponent": "judge", "evaluation__report": "run"}
    config = tiny("td", steps=1024, network="nets:make", **opponents) | {"algorithm": "ways:Mine"}
    train(config, out="mine", callback=stop_at(0))
    (tmp_path / "elsewhere").mkdir()
    shutil.move("judge", "elsewhere")
    Path("elsewhere/run").touch()
    monkeypatch.chdir("elsewhere")
    sys.path.remove(str(tmp_path))
    del sys.modules["nets"], sys.modules["ways"]
    assert train(resume="../mine").report["results"][0]["opponents"] == ["run"]


def test_runs_that_start_at_once_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(new_numbered, ["tiny"] * 64))) == 64


def test_resume_takes_the_newest_unfinished_run_of_the_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = tiny(steps=2048)
    folders = [train(config, callback=callback).folder.name for callback in (None, stop_at(0), stop_at(0))]
    assert folders == ["run", "run-2", "run-3"]
    shutil.rmtree("runs/run-2")
    assert train(config, settings={"seed": 1}, callback=stop_at(0)).folder.name == "run-2"
    first = files_in("runs/run")
    assert train(config, settings={"steps": 4096}, resume=True).folder.name == "run-3"
    assert train(config, settings={"seed": 1}, resume=True).folder.name == "run-2"
    assert files_in("runs/run") == first


def test_a_side_file_never_ends_a_run(cli, tiny_run):
    """A folder stands where each file should be, and a file in place of TensorBoard's folder."""
    names = ["metrics.csv", "updates.csv", "curve.png", "report.json"]
    with pytest.warns(UserWarning, match="no effect"):
        train("two-player", settings=TINY_RUN, out="run", callback=stop_at(0))
    remove(Path("run"), "metrics.csv curve.png tensorboard")
    for name in names:
        Path("run", name).mkdir()
    Path("run/tensorboard").touch()
    outcome = cli("train", "--resume", "run")
    assert outcome.code == 0
    assert [outcome.err.count(f"{name} could not be written") for name in [*names, "tensorboard"]] == [1] * 5
    assert stored_tensors("run") == stored_tensors(tiny_run)
    remove(Path("run"), " ".join([*names, "tensorboard"]))
    assert cli("train", "--resume", "run").code == 0
    assert all(Path("run", name).is_file() for name in names) and any(Path("run/tensorboard").iterdir())
