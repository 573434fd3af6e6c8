import csv
import json
import shutil

import pytest
from PIL import Image

from aggravation_agents import tournament
from aggravation_env import PlayerError, Rules

SHORT = Rules(players=3, marbles=2)


class Fragile:
    def __init__(self, lifetime):
        self.lifetime, self.calls = lifetime, 0

    def choose(self, game):
        self.calls += 1
        if self.calls > self.lifetime:
            raise KeyError
        return game.legal_moves()[-1]


def test_ratings_and_a_fair_schedule():
    result = tournament(["expert", "furthest"], SHORT, games=3000)
    assert [entry.player for entry in result.ratings] == ["expert", "furthest", "random"]
    assert (result.ratings[2].rating, result.ratings[2].interval) == (0, (0, 0))
    assert result.ratings[0].interval[0] > result.ratings[1].interval[1]
    assert len({(pairing.player, pairing.opponent) for pairing in result.cross_table}) == 6
    assert {pairing.games for pairing in result.cross_table} == {3000}
    assert result == tournament(["expert", "furthest"], SHORT, games=3000, threads=1)


def test_an_interrupted_tournament_goes_on(tmp_path):
    whole, rest = Fragile(10**9), Fragile(10**9)
    expected = tournament([whole, "racer"], SHORT, games=30)
    with pytest.raises(PlayerError):
        tournament([Fragile(whole.calls * 2 // 3), "racer"], SHORT, games=30, out=tmp_path)
    assert tournament([rest, "racer"], SHORT, games=30, out=tmp_path) == expected
    assert 0 < rest.calls < whole.calls * 0.7
    with pytest.raises(ValueError, match="other games"):
        tournament([rest, "racer"], SHORT, games=60, out=tmp_path)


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
