import io

import pytest
from PIL import Image

from aggravation_agents.viewer.analysis import analyse, judge_for
from aggravation_env import Record, Rules, read_record
from support import recorded_game

ONE = Rules(players=2, marbles=1)


class Keyboard(io.StringIO):
    def isatty(self):
        return True


def test_with_exact_values_luck_and_error_explain_the_result():
    for seed in range(10):
        record, judge = recorded_game(ONE, seed, player="random"), judge_for(ONE)
        analysis = analyse(record, judge)
        first, second = analysis.totals
        start = 0.528965 if record.turns[0].player == 0 else 1 - 0.528965
        explained = start + (first.luck - first.error) - (second.luck - second.error)
        assert explained == pytest.approx(float(analysis.winners == (0,)), abs=1e-4)
        assert analysis.judge == "perfect"


@pytest.mark.parametrize(
    ("rules", "judge"),
    [
        (Rules(), "champion-v2"),
        (Rules(players=3), "champion-v2"),
        (Rules(players=2), "champion"),
        (Rules(teams=2), "champion-v2"),
        (Rules(players=2, shortcuts=False), "champion-v2"),
    ],
    ids=repr,
)
def test_every_decision_is_graded(rules, judge):
    record = recorded_game(rules, player="random")
    analysis = analyse(record, judge_for(rules))
    assert analysis.judge == judge
    assert [grade.best is not None for grade in analysis.turns] == [
        len(game.legal_moves()) > 1 for game, _ in record.positions()
    ]
    assert all(total.error > 0 for total in analysis.totals)
    assert analysis.turns[-1].chances[analysis.winners[0]] == 1


def test_the_champion_makes_no_error_in_its_own_eyes():
    analysis = analyse(recorded_game(Rules(), player="champion-v2"), judge_for(Rules()))
    assert {total.error for total in analysis.totals} == {0}


def test_the_command(cli, tmp_path, monkeypatch):
    record = recorded_game(ONE, names=["\x1b[31mred", "b"])
    record.save(tmp_path / "game.txt")
    assert len(cli("replay", "game.txt", "--json").json()["turns"]) == len(record.turns)
    assert cli("replay", "game.txt", "--html", "a.html", "--gif", "a.gif").code == 0
    assert Image.open(tmp_path / "a.gif").n_frames == 1 + sum(turn.move is not None for turn in record.turns)
    assert cli("replay", "game.txt", "--html", "a.html").refused("already exists")
    assert cli("replay", "a.gif").refused("not a game record")
    assert cli("replay", "missing.txt").refused("no game record")
    monkeypatch.setattr("sys.stdin", Keyboard("\n\nb\n999\n\n"))
    out = cli("replay", "game.txt").out
    count = len(record.turns)
    assert [line.partition("]")[0] for line in out.splitlines() if line.startswith("[")] == [
        f"[{at}/{count}" for at in (0, 1, 2, 1, count)
    ]
    assert "\x1b" not in out


def test_a_game_in_the_terminal(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", Keyboard("h\nnonsense\n" + "1\n" * 500))
    out = cli("play", "--opponents", "champion", "--players", 2, "--seat", 1, "--seed", 0, "--record", "games").out
    assert "% after Base to Start" in out
    assert "Type a number" in out
    record = read_record(next((tmp_path / "games").iterdir()))
    assert record.players == ("champion", "you")
    assert f"Player {record.final_position().winners[0]} wins." in out


def test_the_strongest_player_is_the_opponent_whatever_is_in_the_folder(cli, tmp_path, monkeypatch):
    (tmp_path / "champion-v2").write_text("notes")
    monkeypatch.setattr("sys.stdin", Keyboard("1\n"))
    assert cli("play", "--players", 3, "--seed", 0, "--record", "games").code == 0
    assert read_record(next((tmp_path / "games").iterdir())).players == ("you", "champion-v2", "champion-v2")


def test_quitting_keeps_the_record(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", Keyboard("1\n1\n"))
    assert "unfinished" in cli("play", "--players", 3, "--opponents", "racer+hunter").out
    assert read_record(next((tmp_path / "runs" / "games").iterdir())).players == ("you", "racer", "hunter")


def test_any_value_player_judges_and_gives_hints(cli, tmp_path, monkeypatch):
    (tmp_path / "my_judge.py").write_text(
        "import numpy as np\nprint('chatter')\nclass Even:\n"
        "    def values(self, states):\n        return np.tile([0.25, 0.75], (len(states), 1))\n"
    )
    recorded_game(ONE).save(tmp_path / "game.txt")
    analysis = cli("replay", "game.txt", "--judge", "my_judge:Even", "--json").json()
    assert (analysis["judge"], analysis["turns"][0]["chances"]) == ("my_judge:Even", [0.25, 0.75])
    assert cli("replay", "game.txt", "--judge", "race", "--depth", 1, "--json").json()["judge"] == "race@1"
    assert cli("replay", "game.txt", "--depth", 1, "--json").json()["judge"] == "perfect@1"
    assert cli("replay", "game.txt", "--judge", "expert").refused("expert has no values")
    monkeypatch.setattr("sys.stdin", Keyboard("h\n"))
    assert "25.0% after Base to Start" in cli("play", "--players", 2, "--judge", "my_judge:Even", "--seed", 0).out


def test_a_record_without_a_roll(cli, tmp_path):
    Record(ONE, ["a", "b"], []).save(tmp_path / "game.txt")
    assert cli("replay", "game.txt", "--json").json()["turns"] == []


def test_a_port_without_the_browser_warns(cli):
    assert "--port has no effect" in cli("play", "--port", 9000).err
    assert "--port" not in cli("play").err
