import csv
import itertools
import json
import shutil
import threading
import types

import numpy as np
import pytest
from PIL import Image

from aggravation_agents import tournament
from aggravation_agents.evaluation import tournament as playing
from aggravation_agents.evaluation import tournament as ratings
from aggravation_agents.identity import fixed_positions
from aggravation_env import Rules, load_player, make_player
from aggravation_env.util import reporting as progress
from support import python

SHORT = Rules(players=3, marbles=2)


CODE = """
import functools
import numpy as np
import torch

W, LIMIT = np.load("w.npy"), {limit}

def act(observations, masks):
    return masks * W

def at_each_move(observations, masks):
    return masks * np.load("w.npy")

@functools.cache
def weights():
    return np.load("w.npy")

class Cached:
    @staticmethod
    def act(states):
        return (states.action_masks() * weights()).argmax(1)

module = torch.nn.Linear(9, 14)
module.weight.data, module.bias.data = torch.zeros(14, 9), torch.tensor(W, dtype=torch.float32)

def rarely(observations, masks):
    return np.where((observations[:, :6].sum(1) == LIMIT)[:, None], -W, W)
"""


@pytest.fixture
def rough_intervals(monkeypatch):
    """For tests of which matches are played. Resampling would take most of their time."""
    monkeypatch.setattr(ratings, "_RESAMPLES", 10)


class Last:
    def choose(self, game):
        return game.legal_moves()[-1]


def test_ratings_and_a_fair_schedule():
    result = tournament(["expert", "furthest"], SHORT, games=3000)
    assert [entry.player for entry in result.ratings] == ["expert", "furthest", "random"]
    assert (result.ratings[2].rating, result.ratings[2].interval) == (0, (0, 0))
    assert result.ratings[0].interval[0] > result.ratings[1].interval[1]
    assert len({(pairing.player, pairing.opponent) for pairing in result.cross_table}) == 6
    assert {pairing.games for pairing in result.cross_table} == {3000}
    assert result == tournament(["expert", "furthest"], SHORT, games=3000, threads=1)


@pytest.mark.usefixtures("rough_intervals")
def test_an_interrupted_tournament_goes_on(tmp_path, monkeypatch):
    expected, play, played = tournament([Last(), "racer"], SHORT, games=30), playing._play_part, []

    def interrupted_once(plan, task):
        played.append(task)
        if len(played) == 5:
            raise KeyboardInterrupt
        return play(plan, task)

    monkeypatch.setattr(playing, "_play_part", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        tournament([Last(), "racer"], SHORT, games=30, out=tmp_path)
    result = tournament([Last(), "racer"], SHORT, games=30, out=tmp_path)
    assert (result, result.reused, result.matches, len(played)) == (expected, 4, 6, 5 + 2)
    with pytest.raises(ValueError, match="other games"):
        tournament([Last(), "racer"], SHORT, games=60, out=tmp_path)


@pytest.mark.parametrize("name", ["act", "at_each_move", "Cached", "module"])
@pytest.mark.usefixtures("rough_intervals")
def test_matches_are_reused_until_a_players_weights_change(cli, write_module, tmp_path, name):
    def run(weights, *more):
        np.save("w.npy", weights)
        write_module("wts", CODE.format(limit=-1))
        return cli("tournament", f"wts:{name}", "expert", "--players=3", "--marbles=2", "--games=60", *more)

    rising = np.arange(1.0, 15)
    first, again = (run(rising, "--json").json() for _ in range(2))
    assert (first.pop("reused"), again.pop("reused"), again) == (0, 6, first)
    assert "6 of 6 matches were reused" in run(rising).out
    changed = run(rising[::-1], "--json")
    assert f"Changed, or not certain to be the same: wts:{name}" in changed.err
    assert changed.json() == run(rising[::-1], "--json", "--out=fresh").json() | {"reused": 2}
    assert changed.json()["ratings"] != first["ratings"]
    assert json.loads(next(tmp_path.glob("runs/*/earlier-1/results.json")).read_text())["ratings"] == first["ratings"]


@pytest.mark.usefixtures("rough_intervals")
def test_a_change_that_the_fixed_positions_do_not_show_is_noticed(write_module, tmp_path):
    np.save("w.npy", np.arange(1.0, 15))
    unseen = min(set(range(30, 400)) - set(fixed_positions(SHORT).observe("holes")[:, :6].sum(1).tolist()))
    reused = []
    for limit in (-1, -1, unseen):
        write_module("wts", CODE.format(limit=limit))
        reused.append(tournament([load_player("wts:rarely", SHORT, observation="holes")], games=3, out="t").reused)
    assert reused == [0, 2, 0]


LATE = """
import functools, importlib, pathlib

def move(game, limit):
    return game.legal_moves()[0 if sum(game.marbles[game.player]) == limit else -1]

def read(name="limit.txt"):
    return int(pathlib.Path(name).read_text())

once, once_for_each = functools.cache(lambda: read()), functools.cache(read)

class Late:
    def choose(self, game):
        {lines}
        return move(game, limit)
"""


@pytest.mark.parametrize(
    ("lines", "if_unchanged"),
    [
        ("from limits import limit", 2),
        ("import limits; limit = limits.limit", 2),
        ("import json.tool; limit = read()", 2),
        ("limit = once()", 2),
        ("limit = once_for_each('limit.txt')", 0),
        ("limit = importlib.import_module('limits').limit", 0),
        ("limit = 0\n        if game.roll > 6: from limits import limit", 0),
    ],
)
@pytest.mark.usefixtures("rough_intervals")
def test_a_change_to_what_a_player_loads_late_is_noticed(write_module, tmp_path, lines, if_unchanged):
    reused = []
    for limit in (-1, -1, -2):  # no move changes
        write_module("late", LATE.format(lines=lines))
        write_module("limits", f"limit = {limit}")
        (tmp_path / "limit.txt").write_text(str(limit))
        reused.append(tournament(["late:Late"], SHORT, games=3, out="t").reused)
    assert reused == [0, if_unchanged, 0]


@pytest.mark.usefixtures("rough_intervals")
def test_another_tournament_in_the_same_folder_is_told_what_differs(cli, tiny_run):
    assert cli("tournament", tiny_run / "best.safetensors", "--games=2", "--out=t").code == 0
    assert cli("tournament", tiny_run / "best.safetensors", "--games=2", "--out=t", "--sample").refused("sample=False")
    assert cli("tournament", "racer", "--players=2", "--games=2", "--out=t").refused("best.safetensors, random")


@pytest.mark.usefixtures("rough_intervals")
def test_a_player_that_cannot_be_known_again_is_played_again(tmp_path):
    generator, holding = np.random.default_rng(0), Last()
    holding.lock = threading.Lock()
    for index, player in enumerate([lambda observations, masks: generator.random(masks.shape), holding]):
        assert [tournament([player], SHORT, 3, out=tmp_path / str(index)).reused for _ in range(2)] == [0, 0]


def test_objects_and_files_are_known_again_in_another_process(tiny_run, tmp_path):
    code = """
import sys, torch
from aggravation_agents import tournament, load_player
from aggravation_env import OpponentPool
torch.manual_seed(int(sys.argv[2]))
class Mine:
    def choose(self, game):
        return game.legal_moves()[0 if game.roll in {1, 2} else -1]
players = [Mine(), torch.nn.Linear(131, 20), load_player(sys.argv[1], sample=True), OpponentPool(["racer", "random"])]
print(tournament(players, games=2, out="t").reused)
"""
    assert [int(python(code, tiny_run, seed, cwd=tmp_path)) for seed in (0, 1)] == [0, 6]


@pytest.mark.usefixtures("rough_intervals")
def test_a_checkpoint_that_was_replaced_is_played_again(tiny_run, tmp_path):
    reused = []
    for name in ("step-000000000000", "step-000000000000", "step-000000004096"):
        shutil.copy(tiny_run / "checkpoints" / f"{name}.safetensors", tmp_path / "m.safetensors")
        reused.append(tournament([tmp_path / "m.safetensors", "racer"], games=2, out=tmp_path / "t").reused)
    assert reused == [0, 3, 1]


@pytest.mark.usefixtures("rough_intervals")
def test_players_of_one_name_are_told_apart():
    def random(observations, masks):
        return masks.argmax(1)

    players = [lambda x, masks: masks.argmax(1), lambda x, masks: masks.cumsum(1).argmax(1), random, Last(), Last()]
    names = [settings["name"] for settings in tournament(players, SHORT, 3).settings]
    assert names == ["<lambda>", "<lambda> 2", "random 2", "Last", "Last 2", "random"]
    assert len(tournament([make_player("random", SHORT), "racer"], games=3).ratings) == 2


def test_long_work_tells_its_time_to_go_at_once(monkeypatch, capsys):
    for seconds_each, lines in [(0.5, ["Work: 0% note, about 0:08:18 to go"]), (0.005, [])]:
        clock = itertools.count(0, seconds_each)
        monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=clock.__next__))
        with progress.progress_bar("Work") as report:
            for done in range(1, round(2 / seconds_each)):
                report(done / 1000, "note")
        assert capsys.readouterr().err.splitlines() == lines


def test_a_run_folder_enters_every_checkpoint(cli, tiny_run, tmp_path):
    shutil.copytree(tiny_run, tmp_path / "=$run$")
    result = cli("tournament", "=$run$", "expert", "--games", 20, "--out", "out", "--json").json()
    assert sorted(entry["steps"] for entry in result["ratings"] if entry["steps"] is not None) == [
        0,
        2048,
        4096,
    ]
    assert json.loads((tmp_path / "out" / "results.json").read_text()) == result
    names = [row["player"] for row in csv.DictReader((tmp_path / "out" / "ratings.csv").read_text().splitlines())]
    assert sum(name.startswith("'=$run$") for name in names) == 3
    assert all(Image.open(tmp_path / "out" / name).width > 500 for name in ("ratings.png", "strength.png"))
    assert "#5" in cli("tournament", "=$run$", "expert", "--games", 20, "--out", "out").out


def test_bad_fields_are_refused(cli, tiny_run):
    assert cli("tournament", "racer", "racer").refused("twice")
    assert cli("tournament", "random").refused("besides")
    assert cli("tournament", "racer", "--out", tiny_run).refused("already holds")
