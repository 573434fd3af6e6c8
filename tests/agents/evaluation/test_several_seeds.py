"""Lists of players, which are seeds only if they are independent, and runs that were cut off."""

import copy
import dataclasses
import shutil
import types

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from scipy import stats
from stable_baselines3.common.callbacks import CheckpointCallback

from aggravation_agents import benchmark, evaluate, export, load_player, make_sb3_env, train
from aggravation_env import InputError, Rules
from support import DATA, first_legal, stop_at, tiny

pytestmark = pytest.mark.xdist_group("seeds")
TWO = Rules(players=2)
BRIEF = "--opponents", "racer", "--games", 8


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    for seed in (0, 2, 10):
        train(tiny(seed=seed), out=folder / f"seed-{seed}")
    train(tiny(seed=3), out=folder / "cut", callback=stop_at(2048))
    return folder


def test_a_sweep_or_a_list_evaluates_as_seeds(cli, seeds, tmp_path):
    for setting, seed in [("a", 0), ("a", 2), ("a", 10), ("b", 0)]:
        shutil.copytree(seeds / f"seed-{seed}", tmp_path / "grid" / setting / f"seed-{seed}")
    shutil.copy(DATA / "formats" / "sweep-1.json", "grid/sweep.json")
    runs = [f"grid/a/seed-{seed}" for seed in (0, 2, 10)]
    result = evaluate("grid/a", "racer", games=400, seed=5, luck="race")
    assert result.by_seed == tuple(
        evaluate(run, "racer", games=400, seed=5 + i, luck="race") for i, run in enumerate(runs)
    )
    assert dataclasses.replace(evaluate(runs, "racer", games=400, seed=5, luck="race"), player="grid/a") == result
    assert (result.games, result.wins) == (1200, sum(one.wins for one in result.by_seed))
    for kind in ("", "adjusted_"):
        rates = [getattr(one, f"{kind}win_rate") for one in result.by_seed]
        assert getattr(result, f"{kind}win_rate") == pytest.approx(np.mean(rates))
        expected = np.clip(stats.t.interval(0.95, 2, np.mean(rates), stats.sem(rates)), 0, 1)
        assert getattr(result, f"{kind}interval") == pytest.approx(expected)
    assert "means of 3 seeds" in cli("evaluate", "grid/a", *BRIEF).out
    assert len(cli("evaluate", *runs[:2], *BRIEF, "--json").json()["by_seed"]) == 2
    assert cli("evaluate", "expert", "--opponents", "grid/a", "--games", 8, "--json").json()["opponents"] == ["grid/a"]
    assert len(cli("tournament", "grid", "--games", 2, "--json").json()["ratings"]) == 5
    assert cli("evaluate", "grid", *BRIEF).refused("differ in their settings", "grid/a, grid/b")
    assert cli("evaluate", "grid/a", runs[0], *BRIEF).refused("given twice")
    assert cli("evaluate", "grid/a", "--against", "expert").refused("not of seeds")


def test_copies_are_refused_whatever_holds_them(cli, seeds):
    best = seeds / "seed-0" / "best.safetensors"
    files = [shutil.copy(best, f"{name}.safetensors") for name in "abc"]
    assert cli("evaluate", *files, *BRIEF).refused("b.safetensors, is a copy of number 1, a.safetensors")
    module, unnamed = torch.nn.Linear(131, 20), load_player(best)
    torch.onnx.export(module, (torch.zeros(2, 131),), "module.onnx", input_names=["x"], dynamic_axes={"x": {0: "n"}})
    for one, other in [
        (best, unnamed),
        (module, copy.deepcopy(module)),
        (module, "module.onnx"),
        (best, types.SimpleNamespace(act=unnamed.act)),
        (lambda x, masks: first_legal(masks), lambda x, masks: masks.argmax(axis=1)),
    ]:
        for score in (lambda players: evaluate(players, "racer", TWO, 8), lambda players: benchmark("duel", players)):
            with pytest.raises(InputError, match="one seed"):
                score([one, seeds / "seed-2", other])


@pytest.mark.parametrize("penalty", [-1e9, 1e9])
def test_players_that_share_a_huge_score_are_no_copies(penalty):
    def linear(seed):
        weights = np.random.default_rng(seed).normal(size=(455, 20))
        return lambda x, m: x @ weights + penalty * (np.arange(20) % 5 == 0) * (m.sum(1, keepdims=True) > 1)

    assert evaluate([linear(0), linear(1)], "racer", TWO, 8, luck=None).no_mean is None
    with pytest.raises(InputError, match="is a copy"):
        evaluate([linear(0), linear(0)], "racer", TWO, 8, luck=None)


def test_players_that_cannot_be_told_apart_by_one_marble_are_still_seeds():
    rules = Rules(players=2, marbles=1, shortcuts=False)
    result = evaluate([lambda x, masks: first_legal(masks) for _ in range(2)], "racer", rules, 8)
    assert result.win_rate == result.wins / 16


def test_a_function_is_no_built_in_player_whatever_it_is_called():
    def expert(x, masks):
        return first_legal(masks)

    assert evaluate([expert, lambda x, masks: masks.cumsum(1).argmax(1)], "racer", TWO, 2, luck=None).no_mean is None


def test_checkpoints_of_one_run_get_a_row_each_and_no_mean(cli, seeds):
    files = sorted(map(str, (seeds / "seed-0" / "checkpoints").iterdir()))
    result = evaluate(files, "racer", games=40, luck="race")
    assert result.by_seed == tuple(evaluate(file, "racer", None, 40, i, luck="race") for i, file in enumerate(files))
    assert (result.win_rate, result.interval, result.adjusted_win_rate, result.adjusted_interval) == (None,) * 4
    assert (result.by_seat, len(files)) == ((), 3)
    out = cli("evaluate", *files, *BRIEF).out
    assert [line.split()[0] for line in out.splitlines() if "% (" in line] == files
    assert "There is no mean" in out and "checkpoints of one run" in out
    found = cli("evaluate", *files, *BRIEF, "--json").json()
    assert found["win_rate"] is None and "one run" in found["no_mean"]


def test_one_run_is_known_in_every_form(cli, seeds):
    run, kept = seeds / "seed-0", []
    train(tiny("td"), out="values", callback=lambda progress: kept.append(progress.player()))
    model = MaskablePPO("MlpPolicy", make_sb3_env(2, players=2), n_steps=4, batch_size=8, n_epochs=1)
    model.learn(24, CheckpointCallback(4, "sb3"))  # without a seed
    early, late = "sb3/rl_model_8_steps.zip", "sb3/rl_model_16_steps.zip"
    exports = [export(player, f"{number}.onnx") for number, player in enumerate(kept)]
    for players in [
        [run, run / "latest.safetensors"],
        [run / "checkpoints" / "step-000000002048.safetensors", seeds / "seed-2", run / "latest.safetensors"],
        kept,
        exports,
        [early, late],
        [early, model],
        [run, "values"],
    ]:
        assert "one run" in evaluate(players, "racer", TWO, 4, luck=None).no_mean
    assert "expert is a built-in player" in cli("evaluate", run, "expert", *BRIEF).out
    assert cli("benchmark", "duel", run, "champion").refused("champion is a built-in player")
    assert evaluate([run, seeds / "seed-2", late], "racer", TWO, 4, luck=None).no_mean is None


def test_a_run_that_was_cut_off_says_how_far_it_got(cli, seeds):
    cut, done = seeds / "cut", {"steps": 2048, "planned_steps": 4096}
    for name in (cut, cut / "best.safetensors", cut / "latest.safetensors"):
        assert "it has done 2,048 of 4,096 steps" in cli("evaluate", name, *BRIEF).out
        assert cli("evaluate", name, *BRIEF, "--json").json()["settings"][0]["unfinished"] == done
    assert "2,048 of 4,096" in cli("evaluate", seeds / "seed-0", "--against", cut, *BRIEF).out
    mixed = cli("evaluate", seeds / "seed-0", cut, *BRIEF)
    rows = [line for line in mixed.out.splitlines() if line.startswith(str(seeds)) and "% (" in line]
    assert [row.endswith("2,048 of 4,096") for row in rows] == [False, True]
    assert f"not finished, and count as they stand: {cut}" in mixed.err
    assert train(tiny(), out="again", callback=stop_at(2048)).player().settings["unfinished"] == done
    train(resume="again", callback=stop_at(4096))
    assert "yet to choose its best checkpoint" in load_player("again").notes[0]
    finished = train(resume="again")
    for player in (finished.player(), "again", "again/latest.safetensors", DATA / "formats" / "run-1"):
        assert (load_player(player).unfinished, load_player(player).notes) == (None, ())
