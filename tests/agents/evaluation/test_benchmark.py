"""Scores on the benchmark, their intervals, and training under its protocol."""

import csv
import itertools
import re

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from scipy import stats

from aggravation_agents import benchmark, evaluate, export, make_sb3_env, tournament, train
from aggravation_agents.config.reading import find_config, load_config
from aggravation_agents.evaluation.benchmark import baselines_on, overall_score
from aggravation_env import (
    TASK_IDS,
    InputError,
    Rules,
    evaluate_exact,
    exact_win_rate,
    get_task,
    load_player,
    observation_size,
)
from support import ROOT, TINY_RUN, run_example, settings, stop_at, stored_tensors

pytestmark = pytest.mark.xdist_group("solved game")  # so that only one worker solves it

SEEDS = ["racer", "hunter", "careful"]
BRIEF = [setting for setting in TINY_RUN if not setting.startswith("td.")] + ["evaluation.report=random"]


def linear_policy(rules):
    return torch.nn.Linear(observation_size(rules, "board"), rules.num_actions)


@pytest.mark.parametrize("task", list(map(get_task, TASK_IDS)), ids=TASK_IDS)
def test_random_scores_nothing_on_the_held_out_dice(task):
    result = benchmark(task.id, "random")
    assert result.score == pytest.approx(0, abs=1e-4)
    assert (result.held_out, result.games, result.place) == (True, task.games, 5)
    assert result.notes == ("A result needs 5 seeds or more, and this one has 1.",)
    assert (result.interval[0] == result.interval[1]) == (task.games is None)


def test_the_champion_scores_one_with_expert_as_its_partner():
    result = benchmark("teams", "champion-v2", games=1920)
    assert 0.9 < result.interval[0] < 1 < result.interval[1] < 1.1  # on both seats it would score 1.2
    assert (result.place, result.uses_model) == (1, True)


def test_the_exact_win_rate_is_that_of_the_full_grading():
    rules = Rules(players=2, marbles=1)
    for players in (["furthest"], ["random", "furthest"]):
        assert exact_win_rate(*players, rules=rules) == evaluate_exact(*players, rules=rules).win_rate < 0.499


def test_an_estimate_plays_the_dice_of_evaluate_and_says_so(cli):
    result, task = benchmark("four", "racer", games=400), get_task("four")
    rate = evaluate("racer", "expert", task.rules, games=400, luck="race").adjusted_win_rate
    assert (result.by_seed[0].win_rate, result.held_out, result.games) == (rate, False, 400)
    assert result.score == pytest.approx((rate - 0.010587) / (0.361182 - 0.010587))
    assert "not the benchmark's own score" in cli("benchmark", "four", "racer", "--games", 400).out
    assert benchmark("solved", "perfect", games=400).score == pytest.approx(1)


def test_seeds_give_a_mean_with_students_interval_in_any_order():
    result = benchmark("duel", SEEDS, games=20_000)
    scores = [run.score for run in result.by_seed]
    low, high = stats.t.interval(0.95, 2, np.mean(scores), stats.sem(scores))
    assert (result.seeds, result.score) == (3, pytest.approx(np.mean(scores)))
    assert low - 0.001 < result.interval[0] < low < high < result.interval[1] < high + 0.001
    forward, backward = (benchmark("duel", order, games=200).by_seed for order in (SEEDS, SEEDS[::-1]))
    assert forward == backward[::-1]


@pytest.mark.parametrize(("between_runs", "dice"), [(0.05, 0.002), (0.01, 0.01), (0.001, 0.02)])
def test_the_interval_covers_the_truth_although_runs_share_their_dice(between_runs, dice):
    generator, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        values = generator.normal(0, between_runs, 5) + generator.normal(0, dice)
        low, high = overall_score([[(value, (-1.96 * dice, 1.96 * dice)) for value in values]])[1]
        covered += low < 0 < high
    assert 0.935 < covered / 2000 < 0.985


def test_the_interquartile_mean_has_scipys_stratified_bootstrap():
    table = np.random.default_rng(1).normal([[0.2], [0.5], [0.55], [0.9]], 0.05, (4, 6))

    def middle_half(*tasks, axis=-1):
        return np.sort(np.concatenate(tasks, axis), axis)[..., 6:18].mean(axis)

    score, interval = overall_score([[(value, (0, 0)) for value in row] for row in table])
    assert score == pytest.approx(middle_half(*table))
    theirs = stats.bootstrap(table, middle_half, method="percentile", random_state=0).confidence_interval
    assert interval == pytest.approx(theirs, abs=0.002)
    low, high = overall_score([[(0.3, (0.2, 0.4))], [(0.7, (0.6, 0.8))]])[1]
    assert (low, high) == pytest.approx((0.5 - 0.1 / 2**0.5, 0.5 + 0.1 / 2**0.5), abs=0.002)


def test_the_command_takes_several_tasks_and_places_the_score(cli):
    found = cli("benchmark", "AggravationDuel-v1", *SEEDS[:2], "four", *SEEDS[1:], "--games", 200, "--json").json()
    expected = benchmark({"duel": SEEDS[:2], "four": SEEDS[1:]}, games=200)
    assert (found["score"], found["interval"]) == (expected.score, list(expected.interval))
    runs = [run for task in found["by_task"] for run in task["by_seed"]]
    assert [run["player"] for run in runs] == ["racer", "hunter", "hunter", "careful"]
    assert found["score"] == pytest.approx(np.median([run["score"] for run in runs]))
    for words in (["duel,six"], ["duel", "six"]):
        out = cli("benchmark", *words, "expert", "--games", 120).out
        assert [len(re.findall(rf"^{name} ", out, re.MULTILINE)) for name in ("yours", "masked DQN")] == [3, 3]
        ranked = [float(score) for score in re.findall(r" (-?\d\.\d{3}) \(", out.partition("Over these 2 tasks")[2])]
        assert len(ranked) == 5 and ranked == sorted(ranked, reverse=True)
    assert cli("benchmark", "all", "expert", "--games", 12, "--json").json()["tasks"] == list(TASK_IDS)
    assert benchmark("all", "expert", games=12).tasks == TASK_IDS


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("expert duel", "Unknown task 'expert'"),
        ("duel", "No player follows duel"),
        ("duel expert four", "No player follows four"),
        ("duel expert duel racer", "given twice"),
        ("duel expert expert", "given twice"),
        ("duel expert racer four racer", "2 for AggravationDuel-v1, 1 for AggravationFour-v1"),
        ("duel expret", "Did you mean 'expert'"),
        ("duel expert --games 0", "games must be"),
        ("duel expert --trust-pickle", "cannot apply"),
        ("duel four expert --vec-normalize a", "one for each model"),
    ],
)
def test_bad_input_is_refused(cli, words, message):
    assert cli("benchmark", *words.split()).refused(message)


def test_bad_arguments_are_refused():
    for arguments in (["duel"], [{"duel": "expert"}, "expert"], [{}], ["duel", []], [["duel", "Duel"], "expert"]):
        with pytest.raises(InputError):
            benchmark(*arguments)


def test_a_function_is_shown_the_board_and_other_observations_are_noted(cli, write_module, tiny_run):
    write_module(
        "mine", "sizes = set()\ndef act(seen, masks):\n    sizes.add(seen.shape[1])\n    return masks.argmax(1)"
    )
    assert cli("benchmark", "duel", "mine:act", "--games", 20, "--json").json()["notes"] == []
    import mine

    assert benchmark("duel", mine.act, games=20).notes == ()
    assert mine.sizes == {observation_size(Rules(players=2), "board")}
    out = cli("benchmark", "duel", "mine:act", "--games", 20, "--observation", "moves").out
    assert 'Outside the protocol: mine:act is shown "moves"' in out
    assert "was not trained with task" in benchmark("duel", tiny_run, games=20).notes[1]
    assert cli("benchmark", "four", tiny_run).refused("does not fit AggravationFour-v1", "fits AggravationDuel-v1.")


def test_a_player_for_another_task_is_told_which():
    duel, four = (linear_policy(get_task(name).rules) for name in ("duel", "four"))
    with pytest.raises(InputError, match=r"Player 2, Linear, .*Duel-v1. It fits \w+Four-v1 and \w+Teams-v1"):
        benchmark("duel", [duel, four])
    with pytest.raises(InputError, match=r"Player 1, Linear, .*Solved-v1. It fits \w+Duel-v1\."):
        benchmark("solved", duel)


def test_one_model_cannot_pass_for_several_seeds():
    model, other = (linear_policy(Rules(players=2)) for _ in range(2))
    with pytest.raises(InputError, match="twice, as number 1 and number 3"):
        benchmark("duel", [model, other, model], games=20)
    with pytest.raises(InputError, match="twice"):
        evaluate([model, model], "random", Rules(players=2), games=20)
    assert benchmark("duel", [model, other], games=20).seeds == 2


def test_sampling_is_noted_and_five_seeds_are_enough():
    sampling = load_player(linear_policy(Rules(players=2)), Rules(players=2), sample=True)
    assert benchmark("duel", sampling, games=20).notes == ("Linear samples its moves, and does not play its best.",)
    assert benchmark("duel", [*SEEDS, "random", "expert"]).notes == ()


def test_the_use_of_the_model_can_be_declared(cli):
    for flags in ([], ["--uses-model"]):
        out = cli("benchmark", "duel", "racer", "--games", 20, *flags).out
        assert re.search("^yours .*", out, re.MULTILINE)[0].endswith("yes") == bool(flags)


def test_an_sb3_model_trains_on_a_task_and_is_held_to_its_budget(tmp_path):
    env = make_sb3_env(4, env_id="AggravationDuel-v1")
    model = MaskablePPO("MlpPolicy", env, n_steps=8, batch_size=32, n_epochs=1, seed=0).learn(32)
    with pytest.raises(InputError, match="fixes its opponents"):
        env.env_method("set_opponents", "random")
    for steps, notes in ((2**20, 0), (2**20 + 1, 1)):
        model.num_timesteps = steps
        model.save(path := tmp_path / f"{steps}.zip")
        for player in (model, path):
            assert ["1,048,577 steps" in note for note in benchmark("duel", player, games=20).notes] == [True] * notes
    # It knows its steps, but is no checkpoint.
    assert [rating.steps for rating in tournament([path], Rules(players=2), games=2).ratings] == [None, None]
    with pytest.raises(InputError, match="cannot be exported"):
        export(path, tmp_path / "model.onnx", Rules(players=2))


def test_a_sweep_on_a_task_is_scored_as_seeds(cli):
    assert cli("train", "benchmark", *settings("task=Four", *BRIEF), "--seeds", "0,1", "--out", "four").code == 0
    found = cli("benchmark", "four", "four", "--games", 40, "--json").json()
    assert (found["seeds"], found["notes"], found["uses_model"]) == (2, [], False)
    assert [run["player"][-6:] for run in found["by_seed"]] == ["seed-0", "seed-1"]
    with pytest.raises(InputError, match="checkpoints of one run"):
        benchmark("four", ["four/seed-0/best.safetensors", "four/seed-0/latest.safetensors"], games=8)
    assert benchmark("four", "four/seed-0/latest.safetensors", games=8).by_seed[0].steps == 4096
    train("benchmark", settings=[*BRIEF, "task=four", "seed=2", "ppo.entropy=0.1"], out="other")
    mixed = benchmark("four", ["four", "other"], games=8)
    assert [note.endswith("their configs differ in ppo.") for note in mixed.notes] == [True]


def test_a_run_on_a_task_resumes(tmp_path):
    whole = train("benchmark", settings=BRIEF, out=tmp_path / "whole")
    train("benchmark", settings=BRIEF, out=tmp_path / "parts", callback=stop_at(2048))
    with pytest.raises(InputError, match="budget of 1,048,576"):
        train(resume=tmp_path / "parts", settings={"steps": 2e6})
    assert stored_tensors(train(resume=tmp_path / "parts").folder) == stored_tensors(whole.folder)


def test_a_task_supplies_its_settings():
    found = load_config(find_config("benchmark"), [("task", "solved"), ("ppo.games", 100)]).resolved()
    assert (found["task"], found["observation"], found["rules"]["marbles"]) == ("AggravationSolved-v1", "board", 2)
    assert (found["ppo"]["opponents"], found["ppo"]["shaping"]) == ({"perfect": 1}, 0)
    assert found["steps"] == 327 * 3200  # whole rollouts, within the budget
    assert load_config(find_config("benchmark-td")).steps == 2**20
    assert "task" not in load_config(find_config("quick")).resolved()


@pytest.mark.parametrize(
    "setting",
    [
        *("steps=1048577", "observation=moves", "rules.players=4", "rules.shortcuts=false", "start_from=champion"),
        *("ppo.shaping=0.5", "ppo.skip_forced=false", "ppo.opponents=random", "ppo.opponents.self=1"),
    ],
)
def test_a_setting_outside_the_protocol_is_refused(cli, setting):
    key = re.match(r"rules|ppo\.\w+|\w+", setting)[0]
    assert cli("train", "benchmark", "--set", setting).refused("AggravationDuel-v1", key, "leave the task out")


def test_the_baselines_come_apart_and_are_those_of_the_manual():
    page = (ROOT / "docs" / "benchmark.md").read_text(encoding="utf-8")
    columns = [*(baselines_on([task_id]) for task_id in TASK_IDS), baselines_on(TASK_IDS)]
    for column in columns:
        assert {(one.seeds, one.uses_model == (one.name == "TD")) for one in column} == {(5, True)}
        assert len(column) == 4 and column[0].interval[1] < 1
    assert all(better.interval[0] > worse.interval[1] for better, worse in itertools.pairwise(columns[-1]))
    for name in (one.name for one in columns[0]):
        cells = [next(one for one in column if one.name == name) for column in columns]
        assert " | ".join("{:.3f} ({:.3f} to {:.3f})".format(one.score, *one.interval) for one in cells) in page


def test_the_curves_end_near_the_shipped_scores():
    with (ROOT / "docs" / "benchmark-curves.csv").open() as file:
        last = [row for row in csv.DictReader(file) if int(row["steps"]) == get_task(row["task"]).budget]
    assert len(last) == 100
    for (task_id, method), rows in itertools.groupby(last, lambda row: (row["task"], row["method"])):
        (shipped,) = (one.score for one in baselines_on([task_id]) if one.name == method)
        assert np.mean([float(row["score"]) for row in rows]) == pytest.approx(shipped, abs=0.04)


def test_the_dqn_example_learns():
    printed, _ = run_example("masked_dqn", "duel", 0, 256_000)
    assert (
        float(re.fullmatch(r"Score on AggravationDuel-v1 after 256,000 steps: .* \((.*) to .*\)\n", printed)[1]) > 0.25
    )
