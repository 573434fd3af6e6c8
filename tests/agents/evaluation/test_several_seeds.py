"""Lists of players, which are seeds only if they are independent, and runs that were cut off."""

import copy
import dataclasses
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from scipy import stats
from stable_baselines3.common.callbacks import CheckpointCallback

from aggravation_agents import benchmark, compare, evaluate, export, learning_curve, load_player, make_sb3_env, train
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
    assert cli("evaluate", "grid/a", "--against", "grid/b").refused("two or more independent seeds", "grid/b")


def test_methods_are_compared_over_their_seeds(cli, seeds):
    runs, match = [seeds / f"seed-{seed}" for seed in (0, 2, 10)], {"games": 400, "seed": 5, "luck": "race"}
    untrained = [run / "checkpoints" / "step-000000000000.safetensors" for run in runs]
    result = compare(seeds, untrained, "random", **match)
    assert (result.player, result.against) == tuple(evaluate(one, "random", **match) for one in (seeds, untrained))
    first, second = ([run.adjusted_win_rate for run in one.by_seed] for one in (result.player, result.against))
    assert (result.difference, result.games) == (pytest.approx(np.mean(first) - np.mean(second)), 400)
    assert result.chance_better == pytest.approx(stats.mannwhitneyu(first, second).statistic / 9)
    own, other = (
        np.clip(stats.t.interval(0.95, 2, np.mean(x), stats.sem(x)), 0, 1) - np.mean(x) for x in (first, second)
    )
    assert result.interval == pytest.approx(result.difference + np.hypot(own, other[::-1]) * [-1, 1])
    outcome = cli("evaluate", seeds, "--against", "champion", "--games", 400, "--luck", "race")
    assert "Verdict: worse" in outcome.out and "over the seeds" in outcome.out and "chance of 0.0%" in outcome.out
    with pytest.raises(InputError, match="checkpoints of one run"):
        compare([runs[0], untrained[0]], seeds)


def test_a_learning_curve_has_each_checkpoint_on_the_same_dice(cli, seeds, tmp_path):
    match = {"games": 60, "seed": 3, "luck": "race"}
    curve = learning_curve(seeds / "seed-0", "racer", **match)
    assert [point.steps for point in curve] == [0, 2048, 4096]
    for point, file in zip(curve, sorted((seeds / "seed-0" / "checkpoints").iterdir()), strict=True):
        assert vars(point) == vars(evaluate(file, "racer", **match)) | {
            "run": str(seeds / "seed-0"),
            "steps": point.steps,
        }

    for name, run in {"a/seed-0": "seed-0", "a/seed-2": "seed-2", "b/seed-0": "seed-0", "b/seed-3": "cut"}.items():
        shutil.copytree(seeds / run, tmp_path / "$grid_" / name)
    shutil.copy(DATA / "formats" / "sweep-1.json", "$grid_/sweep.json")
    with pytest.warns(UserWarning, match="seed-3 ends early.* 2,048 of 4,096"):
        points = learning_curve("$grid_", "racer", **match)
    assert [(point.run[-1], point.steps) for point in points] == [*zip("aaabb", [0, 2048, 4096, 0, 2048], strict=True)]
    expected = evaluate(sorted(Path("$grid_/a").glob("*/checkpoints/*2048*")), "racer", **match)
    assert (points[1].by_seed, points[1].adjusted_interval) == (expected.by_seed, expected.adjusted_interval)

    command = "learning-curve", "$grid_/b", *BRIEF, "--coalition", "race"
    assert [one["opponents"] for one in cli(*command, "--json").json()["points"][1:3]] == [
        ["racer"],
        ["coalition(race)"],
    ]
    assert "over the seeds" in cli(*command, "--plot", "curve.svg").out
    assert "$grid_/b against coalition(race)" in Path("curve.svg").read_text()
    assert cli("learning-curve", seeds / "seed-0" / "best.safetensors").refused("has no checkpoints")
    assert cli(*command, "--plot", "notes.txt").refused("ends in .png")


def test_a_run_that_was_cut_off_says_which_checkpoint_plays(seeds, tmp_path):
    run = shutil.copytree(seeds / "cut", tmp_path / "run")
    shutil.copy(run / "checkpoints" / "step-000000000000.safetensors", run / "best.safetensors")
    assert "of step 0," in load_player(run).notes[-1]
    assert len(load_player(run / "latest.safetensors").notes) == 1


def test_a_learning_curve_takes_the_code_of_a_users_network(tmp_path):
    def small(rules, size):
        return torch.nn.Sequential(torch.nn.Linear(size, 4), torch.nn.Tanh(), torch.nn.Linear(4, rules.sides))

    run = train(tiny("td", steps=1), network=small, out=tmp_path)
    assert len(learning_curve(run.folder, games=2, network=small)) == 2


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
