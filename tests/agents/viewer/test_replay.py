import io
import re
import shutil

import pytest
from PIL import Image

from aggravation_agents import train
from aggravation_agents.viewer.analysis import Review, points
from aggravation_agents.viewer.judge import Judge, strongest_player
from aggravation_env import Record, Rules, States, load_player, read_record
from support import DATA, recorded_game, tiny

ONE = Rules(players=2, marbles=1)
GAME = "games/game-000001.txt"
POLICY = str(DATA / "formats" / "run-1")


def analyse(record):
    return Review(record, Judge(strongest_player(record.rules))).analysis


class Keyboard(io.StringIO):
    def isatty(self):
        return True


def test_with_exact_values_luck_and_error_explain_the_result():
    for seed in range(10):
        record = recorded_game(ONE, seed, player="random")
        analysis = analyse(record)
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
    analysis = analyse(record)
    assert analysis.judge == judge
    assert [grade.best is not None for grade in analysis.turns] == [
        len(game.legal_moves()) > 1 for game, _ in record.positions()
    ]
    assert all(total.error > 0 for total in analysis.totals)
    assert analysis.turns[-1].chances[analysis.winners[0]] == 1


def test_the_champion_makes_no_error_in_its_own_eyes():
    analysis = analyse(recorded_game(Rules(), player="champion-v2"))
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


def test_the_terminal_goes_to_your_mistakes_and_nowhere_on_a_slip(cli, tmp_path, monkeypatch):
    recorded_game(names=["champion", "you"], player="random").save(tmp_path / "game.txt")
    grades = enumerate(cli("replay", "game.txt", "--json").json()["turns"], start=1)
    first, second, *_ = (at for at, grade in grades if grade["player"] == 1 and grade["cost"] >= 0.001)
    monkeypatch.setattr("sys.stdin", Keyboard("m\n?\nm\n9999\nm\n"))
    out, last = cli("replay", "game.txt").out, len(read_record(tmp_path / "game.txt").turns)
    assert re.findall(r"\[(\d+)/", out) == [str(at) for at in (0, first, first, second, last, first)]
    assert (out.count("There is no later mistake, so this is the first."), out.count("Enter: summary")) == (1, 1)


def test_a_grader_that_played_is_said_to_grade_itself(cli, tmp_path):
    recorded_game(names=["champion", "you"], player="champion").save(tmp_path / "game.txt")
    *_, you, champion = cli("replay", "game.txt").out.splitlines()
    assert (you.rpartition(". ")[2], champion.rpartition(". ")[2]) == (
        "No mistake.",
        "No mistake, but it grades its own moves.",
    )


@pytest.mark.parametrize(("rules", "name"), [(Rules(players=3), "champion"), (Rules(players=2), "champion-v1")])
def test_the_strongest_player_is_known_by_its_other_name(cli, tmp_path, rules, name):
    recorded_game(rules, names=["a", name, "b"][: rules.players], player=name).save(tmp_path / "game.txt")
    for judge in [], ["--judge", name]:
        out = " ".join(cli("replay", "game.txt", *judge).out.split())
        assert "It played Orange (1) itself, and grades its own moves because no built-in player is stronger" in out
    assert cli("replay", "game.txt", "--judge", name, "--depth", 1, "--json").json()["judge"] == f"{name}@1"
    assert "its own moves" not in cli("replay", "game.txt", "--depth", 1).out


@pytest.fixture
def played(cli, tmp_path):
    """Records a run's game as player 1 in games/, and returns how the default grader sees it."""

    def record(algorithm, name="runs/a", *flags):
        train(tiny(algorithm), out=tmp_path / "runs" / "a", progress=False)
        assert cli("evaluate", name, "--opponents", "expert", "--games", 2, "--record", "games", *flags).code == 0
        return cli("replay", GAME, "--json").json()

    return record


@pytest.mark.parametrize(("algorithm", "name", "flags"), [("td", "runs/a@1", []), ("ppo", "runs/a", ["--sample"])])
def test_an_agent_that_played_is_found_by_any_path(cli, tmp_path, monkeypatch, played, algorithm, name, flags):
    """Search and sampling give other moves than the judge's, so only the path can tell."""
    plain = played(algorithm, name, *flags)
    assert plain["totals"][1]["error"] > 0.05
    (tmp_path / "link").symlink_to(tmp_path / "runs" / "a")
    spellings = {
        ".": ["runs/a", "runs/a/", "./runs/a", "runs/../runs/a", "link", "runs/a/latest.safetensors"],
        "runs": ["a", tmp_path / "runs" / "a"],
        "runs/a": ["."],
    }
    for folder, judges in spellings.items():
        monkeypatch.chdir(tmp_path / folder)
        for judge in judges:
            found = cli("replay", tmp_path / GAME, "--judge", judge, "--json").json()
            assert (found["studied"], found["judge"], found["totals"]) == ([1], "champion", plain["totals"]), judge
            assert found["columns"][0]["player"] == str(judge)


def test_an_agent_that_was_moved_is_known_by_its_moves(cli, tmp_path, played, monkeypatch):
    plain = played("td")
    (tmp_path / "runs" / "a").rename(tmp_path / "kept")
    found = cli("replay", GAME, "--judge", "kept", "--json").json()
    assert (found["studied"], found["totals"]) == ([1], plain["totals"])
    assert cli("replay", GAME, "--judge", "kept", "--depth", 1, "--json").json()["judge"] == "champion@1"
    monkeypatch.setattr("sys.stdin", Keyboard("m\n"))
    out = " ".join(cli("replay", GAME, "--judge", "kept").out.split())
    first = next(at for at, turn in enumerate(plain["turns"], start=1) if turn["player"] == 1 and turn["cost"] >= 0.001)
    assert re.findall(r"\[(\d+)/", out) == ["0", str(first)]
    assert "Players: Orange (1), runs/a; Blue (0), expert." in out
    assert "kept, which makes the same moves as Orange (1)" in out


def test_a_copy_is_known_at_the_depth_at_which_it_played(cli, tmp_path, played):
    plain = played("td", "runs/a@1")
    shutil.copy(tmp_path / "runs" / "a" / "best.safetensors", tmp_path / "copy.safetensors")
    found = cli("replay", GAME, "--judge", "copy.safetensors", "--json").json()
    assert (found["studied"], found["totals"]) == ([1], plain["totals"])


def test_checkpoints_and_depths_of_one_run_are_told_apart(cli, tmp_path):
    train(tiny("td"), out=tmp_path / "run", progress=False)
    first = "run/checkpoints/step-000000000000.safetensors"
    for names, judge, seat, part in [
        (["run", first], first, 1, "played Orange"),
        (["run", first], "run/", 0, "played Blue"),
        (["run", "run@1"], "./run@1", 1, "played Orange"),
        (["run", "expert"], first, 0, "is from the run that played Blue"),
    ]:
        recorded_game(names=names).save(tmp_path / "game.txt", overwrite=True)
        assert cli("replay", "game.txt", "--judge", judge, "--json").json()["studied"] == [seat]
        assert f"{judge}, which {part} ({seat}), stand" in " ".join(
            cli("replay", "game.txt", "--judge", judge).out.split()
        )


def test_another_run_of_the_same_name_did_not_play(cli, tmp_path, played):
    played("td")
    train(tiny("td", seed=1), out=tmp_path / "other" / "runs" / "a", progress=False)
    found = cli("replay", GAME, "--judge", "other/runs/a", "--json").json()
    assert (found["studied"], found["judge"]) == ([], "other/runs/a")


def test_a_game_in_the_terminal(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", Keyboard("h\nr\nnonsense\n" + "1\n" * 500))
    out = cli("play", "--opponents", "champion", "--players", 2, "--seat", 1, "--seed", 0, "--record", "games").out
    assert re.search(r"champion: chance to win\n +[\d.]+% +1\) A marble starts \[Base to Start\]", out)
    assert "A 1 or a 6 puts one on Start" in out
    assert "! Blue (0) hit your marble" in out
    assert "player " not in out.lower().replace("each player ", "").replace("built-in player ", "")
    assert "Type a number" in out
    record = read_record(next((tmp_path / "games").iterdir()))
    assert record.players == ("champion", "you")
    assert ("Blue (0) wins.", "You win!")[record.final_position().winners[0]] in out
    moves = sum(turn.move is not None for turn in record.turns)
    assert len(re.findall(r"rolls? (?:again, )?a \d: ", out)) == moves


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
    out = cli("play", "--players", 2, "--judge", "my_judge:Even", "--seed", 0).out
    assert "The first is the pick of my_judge:Even." in " ".join(out.split())
    assert re.search(r"my_judge:Even: chance to win  champion: chance to win\n +25.0% +[\d.]+% +1\) A marble", out)


@pytest.mark.parametrize(
    ("agent", "grader", "kinds"),
    [
        (POLICY, "champion", {"probability": "action_probabilities", "score": "action_scores"}),
        ("race", "race", {"chance": "action_values"}),
    ],
)
def test_an_agents_numbers_stand_beside_the_champions(cli, tmp_path, agent, grader, kinds):
    record = recorded_game()
    record.save(tmp_path / "game.txt")
    analysis, states = (
        cli("replay", "game.txt", "--judge", agent, "--json").json(),
        States.of([game for game, _ in record.positions()]),
    )
    columns = [*((agent, kind, method) for kind, method in kinds.items()), ("champion", "chance", "action_values")]
    assert analysis["judge"] == grader
    assert analysis["columns"] == [{"player": player, "kind": kind} for player, kind, _ in columns]
    for index, (player, _, method) in enumerate(columns):
        expected = getattr(load_player(player, record.rules), method)(states)[states.action_masks() == 1]
        assert [move["numbers"][index] for turn in analysis["turns"] for move in turn["moves"]] == expected.tolist()
    out = cli("replay", "game.txt", "--judge", agent).out
    assert out.count("champion: chance to win") == sum(total["decisions"] for total in analysis["totals"])


def test_judges_of_other_kinds(cli, tmp_path, write_module):
    write_module(
        "others",
        """
        import numpy as np

        class Q:
            def action_values(self, states):
                return np.full((len(states), 20), -0.0001)

        def never_the_first(observations, masks):
            assert observations.shape[1] == 131
            scores = np.where(masks == 1, np.arange(20.0), -np.inf)
            scores[masks.sum(axis=1) > 1, 0] = -np.inf
            return scores
        """,
    )
    recorded_game().save(tmp_path / "game.txt")
    out = cli("replay", "game.txt", "--judge", "others:Q").out
    assert ("others:Q: score" in out, "probability" in out, " -0.0001 " in out) == (True, False, True)
    assert "ruled out" in cli("replay", "game.txt", "--judge", "others:never_the_first", "--observation", "board").out
    assert cli("replay", "game.txt", "--judge", "others:Q", "--depth", 1, "--json").json()["judge"] == "champion@1"
    assert cli("replay", "game.txt", "--observation", "board").refused("--observation is for a --judge")
    assert cli("play", "--judge", POLICY, "--sample").refused("--sample cannot apply")


def test_both_commands_pass_on_how_to_load_a_player(cli, tmp_path, write_module, monkeypatch):
    write_module(
        "two_ways",
        """
        import numpy as np

        class Agent:
            def choose(self, game):
                raise NotImplementedError

            def action_values(self, states):
                return np.full((len(states), 20), 7.0)
        """,
    )
    recorded_game().save(tmp_path / "game.txt")
    told = "--judge", "two_ways:Agent", "--method", "action_values"
    assert cli("replay", "game.txt", *told, "--json").json()["columns"][0]["kind"] == "score"
    monkeypatch.setattr("sys.stdin", Keyboard("1\n" * 10))
    assert cli("play", "--players", 2, "--seed", 0, "--opponents", "two_ways:Agent", *told).code == 0
    for command in ["play"], ["replay", "game.txt"]:
        assert cli(*command, "--judge", "race", "--output", "logits").refused("--output", "cannot apply")


def test_a_file_with_the_champions_name_is_told_from_it(cli, tmp_path):
    shutil.copy(DATA / "formats" / "pooled-2.safetensors", tmp_path / "champion-v2")
    recorded_game(Rules(marbles=2)).save(tmp_path / "game.txt")
    columns = cli("replay", "game.txt", "--judge", "./champion-v2", "--json").json()["columns"]
    assert [column["player"] for column in columns] == ["./champion-v2", "champion-v2"]


def test_a_record_without_a_roll(cli, tmp_path):
    Record(ONE, ["a", "b"], []).save(tmp_path / "game.txt")
    assert cli("replay", "game.txt", "--json").json()["turns"] == []


@pytest.mark.parametrize("folder", ["game.txt", "game.txt/games"])
def test_a_file_in_place_of_the_records_folder(cli, tmp_path, folder):
    (tmp_path / "game.txt").touch()
    assert "A file stands where its folder should be" in cli("play", "--record", folder).err


def test_a_port_without_the_browser_warns(cli):
    assert "--port has no effect" in cli("play", "--port", 9000).err
    assert "--port" not in cli("play").err


def test_nothing_has_no_sign():
    assert [points(chance, signed=True) for chance in (-1e-9, 4e-4, 0.012, -0.012)] == ["0.0", "0.0", "+1.2", "-1.2"]
