import csv
import dataclasses
import itertools
import json
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

from aggravation_agents import evaluate, make_sb3_env, tournament
from aggravation_agents.seeds import Purpose, derive_seed
from aggravation_env import OpponentPool, Rules, load_player, make_player, observation_size
from aggravation_env.util import reporting
from support import DATA

SHORT = Rules(players=3, marbles=2)
TWO = Rules(players=2)


class Last:
    def choose(self, game):
        return game.legal_moves()[-1]


@pytest.fixture
def unrated(monkeypatch):
    """For tests of which matches are played. Fitting ratings and drawing them would take most of their time."""
    monkeypatch.setattr("choix.ilsr_pairwise_dense", lambda beats, **_: np.zeros(len(beats)))
    monkeypatch.setitem(sys.modules, "matplotlib", None)


@pytest.fixture
def reused(cli, unrated):
    """How many matches a tournament of two games a pairing takes from the folder `t`."""
    return lambda *words: cli("tournament", *words, "--players=2", "--games=2", "--out=t", "--json").json()["reused"]


def save_onnx(seed, outputs=1, **options):
    generator, shape = np.random.default_rng(seed), (observation_size(TWO, "board"), TWO.num_actions)
    names = [f"scores{number}" for number in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", f"w{name}"], [name]) for name in names],
        "linear",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", shape[0]])],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", shape[1]]) for name in names],
        [numpy_helper.from_array(generator.normal(size=shape).astype("float32"), f"w{name}") for name in names],
    )
    Path("m.data").unlink(missing_ok=True)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), "m.onnx", **options)


def test_ratings_and_a_fair_schedule():
    result = tournament(["expert", "furthest"], SHORT, games=3000)
    assert [entry.player for entry in result.ratings] == ["expert", "furthest", "random"]
    assert (result.ratings[2].rating, result.ratings[2].interval) == (0, (0, 0))
    assert result.ratings[0].interval[0] > result.ratings[1].interval[1]
    assert len({(pairing.player, pairing.opponent) for pairing in result.cross_table}) == 6
    assert dataclasses.replace(result.cross_table[0], player="another") != result.cross_table[0]
    assert {pairing.games for pairing in result.cross_table} == {3000}
    assert result == tournament(["expert", "furthest"], SHORT, games=3000, threads=1)


@pytest.mark.parametrize("rules", [Rules(players=2, marbles=2), SHORT], ids=repr)
def test_the_luck_is_taken_out_as_in_a_match(rules, monkeypatch):
    monkeypatch.setattr(
        sys.modules[tournament.__module__], "derive_seed", lambda *_: derive_seed(0, Purpose.EVALUATION)
    )
    adjusted, plain = (tournament(["expert", "furthest"], rules, 2400, luck=luck) for luck in ("race", None))
    for pairing in adjusted.cross_table[0], adjusted.cross_table[2]:
        match = evaluate(pairing.player, pairing.opponent, rules, 2400, luck="race")
        assert (pairing.wins, *pairing.adjusted_interval) == pytest.approx((match.wins, *match.adjusted_interval))
        assert pairing.adjusted_win_rate == pytest.approx(match.adjusted_win_rate)
    assert plain.cross_table[0].adjusted_win_rate is plain.luck is None
    first, second, last = adjusted.ratings
    assert first.lead == pytest.approx(first.rating - second.rating) != plain.ratings[0].lead
    assert first.lead_interval[0] > 0 and np.ptp(first.lead_interval) < 0.8 * np.ptp(plain.ratings[0].lead_interval)
    assert last.lead is last.lead_interval is None


def test_a_folder_keeps_its_luck_estimate_and_its_columns(cli):
    command = "tournament", "racer", "--players=2", "--marbles=1", "--games=4", "--out=t"
    assert cli(*command).code == 0
    assert cli(*command, "--luck=none").refused("played with --luck race")
    headers = [Path("t", name).read_text().splitlines()[0] for name in ("ratings.csv", "cross_table.csv")]
    assert headers == [
        "player,rating,steps,low,high,lead,lead_low,lead_high",
        "player,opponent,games,wins,win_rate,low,high,adjusted_win_rate,adjusted_low,adjusted_high",
    ]
    stored = json.loads(Path("t/matches.json").read_text())
    for damaged in ([], [None], [[1]], [["x", 1]], [[1, None]]):
        Path("t/matches.json").write_text(json.dumps(stored | {"less_luck": damaged}))
        assert cli(*command).refused("Cannot go on")


def test_an_interrupted_tournament_goes_on(tmp_path):
    class Interrupting(Last):
        def choose(self, game):
            raise KeyboardInterrupt

    players = ["racer", Last(), "hunter"]
    with pytest.raises(KeyboardInterrupt):
        tournament(["racer", load_player(Interrupting(), SHORT, name="Last"), "hunter"], games=30, out=tmp_path)
    finished = len(json.loads((tmp_path / "matches.json").read_text())["pairs"])
    result = tournament(players, SHORT, games=30, out=tmp_path)
    assert (result, result.reused, result.matches) == (tournament(players, SHORT, games=30), finished, 12)
    assert finished > 0
    with pytest.raises(ValueError, match="other games"):
        tournament(players, SHORT, games=60, out=tmp_path)


def test_a_folder_costs_a_player_no_extra_calls(tmp_path, unrated):
    def calls(out):
        asked = []
        tournament([lambda observations, masks: asked.append(len(masks)) or masks.argmax(1)], SHORT, 3, out=out)
        return asked

    assert calls(tmp_path) == calls(None)


def test_code_plays_again_and_the_old_results_are_kept(cli, write_module, monkeypatch, unrated):
    write_module(
        "mine",
        """
        import os
        class Agent:
            def choose(self, game):
                rare = max(game.marbles[game.player]) == 7 and game.roll == 2
                return game.legal_moves()[int(os.environ["PICK"]) if rare else 0]
        """,
    )

    def run(pick, *more):
        monkeypatch.setenv("PICK", pick)
        return cli("tournament", "mine:Agent", "expert", "--players=2", "--games=60", *more)

    first, again = run("0", "--json").json(), run("0")
    assert "1 of 3 matches were reused" in again.out and "mine:Agent" in again.err
    assert json.loads(next(Path("runs").glob("*/earlier-1/results.json")).read_text()) == first
    assert run("-1", "--json").json() == run("-1", "--json", "--out=fresh").json() | {"reused": 1}


def test_objects_and_the_code_beside_a_file_play_again(reused, write_module, tiny_run):
    players = [Last(), load_player(tiny_run), OpponentPool(["racer", "random"]), "racer"]
    assert [tournament(players, games=2, out="objects").reused for _ in range(2)] == [0, 1]
    layers = "nn.Linear(size, 4), nn.Tanh(), nn.Linear(4, rules.sides)"
    write_module("nets", f"from torch import nn\ndef small(rules, size):\n    return nn.Sequential({layers})")
    write_module("held", f"from aggravation_env import load_player\nplayer = load_player({str(tiny_run)!r})")
    own, stock = DATA / "formats" / "own-network-2.safetensors", tiny_run / "best.safetensors"
    assert [reused(own, stock, "held:player", "--network=nets:small") for _ in range(2)] == [0, 1]


def test_a_checkpoint_that_was_replaced_is_played_again(reused, tiny_run):
    found = []
    for name in ("step-000000000000", "step-000000000000", "step-000000004096"):
        shutil.copy(tiny_run / "checkpoints" / f"{name}.safetensors", "m.safetensors")
        found.append(reused("m.safetensors", "racer"))
    assert found == [0, 3, 1]


def test_an_onnx_file_is_played_again_if_the_weights_beside_it_change(reused):
    found, graphs = [], set()
    for seed in (0, 0, 1):
        save_onnx(seed, save_as_external_data=True, location="m.data")
        found.append(reused("m.onnx", "racer"))
        graphs.add(Path("m.onnx").read_bytes())
    assert (found, len(graphs)) == ([0, 3, 1], 1)


def test_an_onnx_file_is_played_again_by_another_output(reused):
    save_onnx(0, outputs=2)
    assert [reused("m.onnx", "racer", "--output", output) for output in (0, 0, "scores1")] == [0, 3, 1]


def test_a_zip_is_played_again_if_its_statistics_change_or_it_may_hold_code(reused):
    env = VecNormalize(make_sb3_env(2, players=2))
    model = MaskablePPO("MlpPolicy", env, n_steps=4, batch_size=8, n_epochs=1, seed=0).learn(8)
    model.save("m.zip")
    env.save("stats.pkl")
    words = "m.zip", "racer", "--vec-normalize=stats.pkl"
    assert [reused(*words) for _ in range(2)] == [0, 3]
    env.obs_rms.var *= 1 + 1e-9
    env.save("stats.pkl")
    assert [reused(*words) for _ in range(2)] == [1, 3]
    assert [reused(*words, "--trust-pickle") for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("identity", ["code 0123456789abcdef", None])
def test_stored_matches_of_code_are_played_again_and_kept(tmp_path, unrated, identity):
    """Format 2 knew code by a digest. Format 1, which has no identities, did not tell it from a built-in player."""
    stored = json.loads((DATA / "formats" / f"tournament-{2 if identity else 1}.json").read_text())
    stored["players"][0]["name"] = "Last"
    if identity:
        stored["identities"][0] = identity
    (tmp_path / "matches.json").write_text(json.dumps(stored))
    result = tournament([Last(), "hunter"], TWO, 100, out=tmp_path)
    assert (result, result.reused) == (tournament([Last(), "hunter"], TWO, 100, luck=None), 1)
    assert json.loads((tmp_path / "earlier-1" / "matches.json").read_text()) == stored


def test_another_tournament_in_the_same_folder_is_told_what_differs(cli, reused, tiny_run):
    assert reused(tiny_run / "best.safetensors") == 0
    assert cli("tournament", tiny_run / "best.safetensors", "--games=2", "--out=t", "--sample").refused("sample=False")
    assert cli("tournament", "racer", "--players=2", "--games=2", "--out=t").refused("best.safetensors, random")


def test_players_of_one_name_are_told_apart(unrated):
    def random(observations, masks):
        return masks.argmax(1)

    players = [lambda x, masks: masks.argmax(1), lambda x, masks: masks.cumsum(1).argmax(1), random, Last(), Last()]
    names = [settings["name"] for settings in tournament(players, Rules(players=2, marbles=1), 2).settings]
    assert names == ["<lambda>", "<lambda> 2", "random 2", "Last", "Last 2", "random"]
    assert len(tournament([make_player("random", SHORT), "racer"], games=3).ratings) == 2


def test_long_work_tells_its_time_to_go_at_once(monkeypatch, capsys):
    for seconds_each, lines in [(0.5, ["Work: 0% note, about 0:08:18 to go"]), (0.005, [])]:
        clock = itertools.count(0, seconds_each)
        monkeypatch.setattr(reporting, "time", types.SimpleNamespace(monotonic=clock.__next__))
        with reporting.progress_bar("Work") as report:
            for done in range(1, round(2 / seconds_each)):
                report(done / 1000, "note")
        assert capsys.readouterr().err.splitlines() == lines


def test_a_run_folder_enters_every_checkpoint(cli, tiny_run, tmp_path):
    shutil.copytree(tiny_run, tmp_path / "=$run$")
    result = cli("tournament", "=$run$", "expert", "--games", 20, "--out", "out", "--json").json()
    assert sorted(entry["steps"] for entry in result["ratings"] if entry["steps"] is not None) == [0, 2048, 4096]
    assert json.loads((tmp_path / "out" / "results.json").read_text()) == result
    names = [row["player"] for row in csv.DictReader((tmp_path / "out" / "ratings.csv").read_text().splitlines())]
    assert sum(name.startswith("'=$run$") for name in names) == 3
    assert all(Image.open(tmp_path / "out" / name).width > 500 for name in ("ratings.png", "strength.png"))
    assert "#5" in cli("tournament", "=$run$", "expert", "--games", 20, "--out", "out").out


def test_bad_fields_are_refused(cli, tiny_run):
    assert cli("tournament", "racer", "racer").refused("twice")
    assert cli("tournament", "random").refused("besides")
    assert cli("tournament", "racer", "--out", tiny_run).refused("already holds")
