import csv
import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from aggravation_agents.config.reading import overridden
from aggravation_agents.training.sweep import new_plan
from support import TINY_RUN, files_in, settings, stored_tensors

TINY = settings(*TINY_RUN)
SHORT = ["train", "two-player", *TINY, *settings("steps=1024", "evaluation.report=random")]


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_a_sweep_reports_the_mean_over_seeds(cli, tmp_path):
    arguments = [*SHORT, "--seeds", "0,1", "--grid", "ppo.hidden=[8],[4,4]", "--out", "sweep"]
    summary = cli(*arguments, "--json").json()
    assert [cell["set"] for cell in summary["settings"]] == [["ppo.hidden=[8]"], ["ppo.hidden=[4, 4]"]]
    cell = summary["settings"][1]
    rates = [json.loads((tmp_path / run / "report.json").read_text())["results"][0]["win_rate"] for run in cell["runs"]]
    assert cell["results"][0]["mean"] == pytest.approx(np.mean(rates))
    reports = [json.loads((tmp_path / run / "report.json").read_text()) for run in cell["runs"]]
    adjusted = [report["results"][0]["adjusted_win_rate"] for report in reports]
    assert cell["results"][0]["adjusted_mean"] == pytest.approx(np.mean(adjusted))
    curve = [row for row in rows("sweep/curves.csv") if row["settings"] == "ppo.hidden=[4, 4]"]
    each_seed = [rows(Path(run, "metrics.csv")) for run in cell["runs"]]
    assert [row["steps"] for row in curve] == ["0", "1024"]
    for merged, *own in zip(curve, *each_seed, strict=True):
        rates = [float(row["win_rate"]) for row in own]
        band = np.clip(stats.t.interval(0.95, 1, np.mean(rates), stats.sem(rates)), 0, 1)
        assert [float(merged[key]) for key in ("win_rate", "low", "high")] == pytest.approx([np.mean(rates), *band])
    assert Path("sweep/curves.png").read_bytes().startswith(b"\x89PNG")
    assert cli(*arguments).refused("never overwrites")
    shutil.rmtree(tmp_path / cell["runs"][1])
    assert cli(*arguments, "--resume", "--json").json() == summary


@pytest.mark.parametrize(
    ("axis", "folders", "values"),
    [
        ("steps=1e3", ["00-steps=1000.0"], [1000]),
        ("ppo.hidden=[8],[4,4]", ["00-ppo.hidden=_8_", "01-ppo.hidden=_4_4_"], [[8], [4, 4]]),
        ("a=expert, racer", ["00-a=expert", "01-a=racer"], ["expert", "racer"]),
        ("a=True,false", ["00-a=True", "01-a=false"], [True, False]),
        ("a={x=1,y=2},{x=3}", ["00-a=_x=1_y=2_", "01-a=_x=3_"], [{"x": 1, "y": 2}, {"x": 3}]),
        ("a=expert,{x=1,y=2}", ["00-a=expert", "01-a=_x=1_y=2_"], ["expert", {"x": 1, "y": 2}]),
        ("a='x,y',z", ["00-a=_x_y_", "01-a=z"], ["x,y", "z"]),
    ],
)
def test_a_grid_is_cut_only_between_its_values(axis, folders, values):
    cells = new_plan({}, [], [axis], []).cells
    assert [cell.folder for cell in cells] == folders
    assert [cell.settings for cell in cells] == [overridden({}, [(axis.partition("=")[0], value)]) for value in values]


def test_a_sweep_goes_on_by_its_folder_alone(cli, monkeypatch, tiny_run):
    """The second run's opponent is found in the folder where the sweep began, and its config file is gone."""
    shutil.copytree(tiny_run, "rival")
    Path("mine.toml").write_text("rules.players = 2\nppo.opponents = 'rival'")
    command = ["train", "mine.toml", *SHORT[2:], "--grid", "observation=holes,board", "--out", "sweep", "--json"]
    summary = cli(*command).json()
    last = summary["settings"][1]["runs"][0]
    weights = stored_tensors(last)
    shutil.rmtree(Path(last).parent)
    Path("mine.toml").unlink()
    Path("elsewhere").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir("elsewhere")
        assert cli("train", "--resume", "../sweep").code == 0
    assert stored_tensors(last) == weights
    before = files_in("sweep")
    assert cli("train", "sweep").refused("--resume sweep")
    assert cli("train", "--resume", "sweep", "--grid", "ppo.epochs=1").refused("--resume sweep")
    assert cli("train", "--resume", "sweep", "--set", "ppo.epochs=1").refused("another ppo.epochs")
    assert files_in("sweep") == before
    Path("sweep/plan.json").write_text(Path("sweep/plan.json").read_text().replace('"01-', '"../01-'))
    assert cli("train", "--resume", "sweep").refused("plan.json is damaged")


def test_each_run_has_the_settings_of_its_label(cli):
    summary = cli(*SHORT, "--grid", "ppo.opponents={racer=1,hunter=2},random", "--grid", "seed=5", "--json").json()
    configs = [tomllib.loads(Path(cell["runs"][0], "config.toml").read_text()) for cell in summary["settings"]]
    assert [config["ppo"]["opponents"] for config in configs] == [{"racer": 1, "hunter": 2}, {"random": 1}]
    assert [config["seed"] for config in configs] == [5, 5]
    assert cli(*SHORT, "--seeds", "0,1", "--grid", "Seed=5,6").refused("seed is varied twice")
    assert cli(*SHORT, "--grid", "ppo.epochs=1", "--grid", "ppo.epochs=2").refused("varied twice")
    assert cli("train", "--resume", summary["run"], "--seeds", 1).refused("varies the seed")
    assert cli(*SHORT, "--grid", "steps=1.000,2.000").refused("thousands")
    with pytest.warns(UserWarning, match="--set seed has no effect"):
        new_plan({}, [0], [], [("seed", 3)])


def test_a_sweep_goes_on_only_as_the_same_experiment(cli, tmp_path):
    assert cli(*SHORT, "--seeds", 0).code == 0
    summary = Path("runs/two-player/sweep.json")
    stored, before = summary.read_text(), files_in(tmp_path)
    assert cli(*SHORT, "--seeds", 0, "--resume", "--out", "Typo").refused("no sweep to resume")
    assert cli(*SHORT, "--seeds", 0, "--resume", "--set", "ppo.epochs=7").refused("other settings for ppo.epochs")
    assert cli(*SHORT, "--seeds", 0, "--resume", "--grid", "ppo.epochs=7").refused("none of these runs")
    assert cli(*SHORT, "--seeds", "1,0", "--resume", "--set", "steps=5").refused("already done")
    assert files_in(tmp_path) == before
    summary.write_text(json.dumps({**json.loads(stored), "format": 2}))
    assert cli(*SHORT, "--seeds", 0, "--resume").refused("upgrade")
    summary.write_text(stored)
    longer = cli("train", "--resume", "runs/two-player", "--seeds", "1", "--set", "steps=2048", "--json").json()
    reports = [json.loads(Path(run, "report.json").read_text()) for run in longer["settings"][0]["runs"]]
    assert [report["steps"] for report in reports] == [2048, 2048]
    assert cli(*SHORT, "--seeds", 1, "--resume", "--set", "steps=2048", "--json").json() == longer
