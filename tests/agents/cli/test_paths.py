"""`~` is the home folder wherever a path is taken."""

import os
import shutil

import pytest

from aggravation_agents import evaluate, export, tournament
from aggravation_env import InputError, Rules, read_record, solve
from support import DATA, TINY_RUN, recorded_game, settings

ONE = Rules(players=2, marbles=1)


@pytest.fixture
def home(tmp_path_factory, monkeypatch, cli):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    for name in ("run", "a,b+c"):
        shutil.copytree(DATA / "formats" / "run-1", folder / name)
    shutil.copy(DATA / "formats" / "value-1.safetensors", folder / "value")
    recorded_game().save(folder / "game.txt")
    yield folder
    assert not os.listdir()


@pytest.mark.parametrize(
    "arguments",
    [
        ["tournament", "~/run", "--games=2", "--out=~/made"],
        ["evaluate", "~/run", "--opponents=~/a,b+c", "--luck=~/value", "--games=2", "--record=~/made"],
        ["replay", "~/game.txt", "--judge=~/value", "--html=~/made"],
        ["export", "~/run", "~/made/m.onnx"],
        ["play", "--opponents=~/run", "--record=~/made"],
        ["train", "~/run/config.toml", *settings("start_from=~/run", "ppo.opponents=~/a,b+c"), "--out=~/made"],
        [
            "train",
            "two-player",
            *settings(*TINY_RUN, "steps=1", "evaluation.report=random"),
            "--seeds=0",
            "--out=~/made",
        ],
    ],
    ids=lambda arguments: arguments[0],
)
def test_flags(cli, home, monkeypatch, arguments):
    monkeypatch.setattr("builtins.input", lambda _: "q")
    assert cli(*arguments).code == 0
    assert (home / "made").exists()


def test_python(home, monkeypatch):
    monkeypatch.setenv("AGGRAVATION_CACHE", "~/cache")
    assert len(tournament(["~/run"], games=2, out="~/table").ratings) == 3
    evaluate("expert", "random", games=1, record="~/games")
    read_record("~/game.txt").save("~/copy.txt")
    assert export("~/run", "~/m.onnx") == home / "m.onnx"
    assert solve(ONE).cache_path.parent == home / "cache"
    assert {"table", "games", "copy.txt", "m.onnx", "cache"} <= set(os.listdir(home))
    with pytest.raises(InputError, match="record must be the path"):
        evaluate("expert", games=1, record="")


def test_a_folder_can_still_be_called_that(cli, home):
    assert cli("tournament", "racer", "--games=2", "--out=./~/t").code == 0
    assert not (home / "t").exists()
    shutil.rmtree("./~")
