"""Who sits where in training, and by whom a run is judged. `test_learning_maths.py` has what is learned there."""

import csv
import dataclasses
import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

from aggravation_agents import evaluate, export, load_player, train
from aggravation_agents.config.reading import SHIPPED, config_from, load_config, named_config, overrides_from
from aggravation_agents.text import opponents_label
from aggravation_agents.training.job import Job
from aggravation_agents.training.learner import Place
from aggravation_env import InputError, Rules
from aggravation_env.formats.checkpoint import load_checkpoint
from support import TINY_RUN, FirstMove, hits, sampled_states, settings, stop_at, stored_tensors, tiny, tiny_learner

FOUR, TEAMS, THREE_TEAMS = Rules(4, marbles=1), Rules(4, marbles=1, teams=2), Rules(6, marbles=1, teams=3)


def seats_in_training(algorithm="ppo", **changes):
    def name(player):
        return "learner" if player is None else "self" if isinstance(player, Place) else player.name

    learner = tiny_learner(algorithm, **changes)
    pools = learner.algorithm.opponents
    pools = pools if isinstance(pools, list) else [pools] * (learner.config.rules.players - 1)
    return "+".join(",".join(dict.fromkeys(map(name, pool.players))) for pool in pools)


@pytest.mark.parametrize(
    ("rules", "opponents", "partners", "expected"),
    [
        (FOUR, "expert+self+expert", "", "expert+self+expert"),
        (FOUR, " Racer + LEARNER+hunter", "", "racer+learner+hunter"),
        (FOUR, ["racer", "self"], "", "racer,self+racer,self+racer,self"),
        (FOUR, ["racer"] * 3, "", "racer+racer+racer"),
        (FOUR, "racer=1, self, hunter", "", "racer,self,hunter+racer,self,hunter+racer,self,hunter"),
        (TEAMS, "racer, hunter", "", "racer,hunter+racer,hunter+racer,hunter"),
        (TEAMS, "racer", "learner", "racer+learner+racer"),
        (TEAMS, "racer", ["self", "hunter", "careful"], "racer+self,hunter,careful+racer"),
        (TEAMS, "racer+careful+hunter", "", "racer+careful+hunter"),
        (THREE_TEAMS, "racer+hunter", "careful", "racer+hunter+careful+racer+hunter"),
        (Rules(3), {"racer": {"seat": 2}, "self": {"seat": 1}, "hunter": {"seat": 2}}, "", "self+racer,hunter"),
    ],
)
def test_each_seat_has_the_players_that_were_named(rules, opponents, partners, expected):
    assert seats_in_training(rules=rules, ppo__opponents=opponents, ppo__partners=partners) == expected


def test_under_td_a_team_is_its_own_partner():
    assert seats_in_training("td", rules=TEAMS, td__opponents="racer") == "racer+learner+racer"


@pytest.mark.parametrize("typed", ['["expert", "self", "expert"]', "[expert,self,expert]", "expert,self,expert"])
def test_a_list_that_could_be_seats_is_refused_with_both_spellings(cli, typed):
    both = 'write "expert+self+expert"', 'write { "expert" = 2, "self" = 1 }'
    assert cli("train", "quick", "--set", f"ppo.opponents={typed}").refused(*both)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rules": THREE_TEAMS, "ppo__opponents": ["racer", "hunter"]}, r'write "racer\+hunter"'),
        ({"rules": FOUR, "ppo__opponents": "racer, self, hunter"}, r'write "racer\+self\+hunter"'),
        ({"rules": Rules(3), "ppo__opponents": [FirstMove(), "self"]}, r'write \[{"player": ..., "seat": 1}'),
        ({"ppo__opponents": ["racer", "racer", "hunter"]}, 'pool. For a pool .* "racer" = 2'),
        ({"rules": FOUR, "ppo__opponents": "racer+hunter"}, "has 3 other seats"),
        ({"rules": FOUR, "evaluation__report": "racer+hunter"}, "evaluation.report names the seats 1, 2, but"),
        ({"ppo__opponents": "racer+hunter, expert"}, "should be seats"),
        ({"ppo__opponents": "racer+"}, "each side of a plus sign"),
        ({"ppo__opponents": [{"player": "racer", "seat": 1}, "hunter"]}, "or none has"),
        ({"ppo__partners": "racer"}, "game of teams"),
        ({"rules": TEAMS, "ppo__partners": "racer+hunter"}, "one player or a pool"),
        ({"rules": TEAMS, "ppo__opponents": "racer+self+racer", "ppo__partners": "hunter"}, "fills every seat"),
        ({"rules": THREE_TEAMS, "ppo__opponents": "racer+hunter"}, "Set ppo.partners too"),
        ({"algorithm": "td", "rules": TEAMS, "td__opponents": "racer+hunter+racer"}, "all seats of its own team"),
        ({"algorithm": "td", "td__reward": hits}, "There is ppo.reward"),
        ({"evaluation__opponent": ["racer", "hunter"]}, "should be one player, seats"),
        ({"evaluation__opponent": {"racer": 1, "learner": 1}}, "is in no pool"),
        ({"task": "duel", "ppo__reward": hits}, "fixes ppo.reward"),
        ({"task": "teams", "rules": Rules(teams=2), "ppo__partners": "learner"}, "fixes ppo.partners"),
        ({"task": "duel", "algorithm": "td", "td__opponents": "racer"}, "fixes td.opponents"),
    ],
)
def test_seats_that_do_not_fit_are_refused(changes, words):
    with pytest.raises(InputError, match=words):
        tiny_learner(**changes)


def test_one_entry_of_seats_or_of_a_pool_can_be_set():
    typed = ["ppo.opponents=a:b+self+a:b", "ppo.opponents.a:b.method=act"]
    seats = config_from({}, "a test", overrides_from(typed)).resolved()["ppo"]["opponents"]
    assert [(seat["seat"], seat.get("method")) for seat in seats] == [(1, "act"), (2, None), (3, "act")]
    typed = ["ppo.opponents={'a:b'={}, self={}, racer={}}", "ppo.opponents.a:b.method=act"]
    config_from({}, "a test", overrides_from(typed)).seats.check()


def judges_of(config):
    job = Job.load(config)
    return job.judge.name, [rivals.name for rivals in job.report]


POOL = "pool(racer: 2, hunter: 1)"


@pytest.mark.parametrize(
    ("changes", "judge", "more_rows"),
    [
        ({}, "expert", []),
        ({"ppo.opponents": "racer"}, "racer", ["racer"]),
        ({"algorithm": "td", "td.opponents": "racer"}, "racer", ["racer"]),
        ({"ppo.opponents": "racer=2, self=5, hunter"}, POOL, ["racer", "hunter", POOL]),
        ({"ppo.opponents": "racer+self+racer"}, "racer", ["racer"]),
        ({"ppo.opponents": "racer+expert+racer"}, "racer+expert+racer", ["racer", "racer+expert+racer"]),
        ({"ppo.opponents": "learner, self"}, "expert", []),
        ({"ppo.opponents": "racer", "evaluation.opponent": "hunter"}, "hunter", ["racer"]),
        ({"rules": TEAMS}, "expert", ["random beside expert", "expert beside expert"]),
        ({"rules": TEAMS, "ppo.partners": "learner"}, "expert", []),
        (
            {"rules": TEAMS, "ppo.partners": "racer=2, hunter, self"},
            f"expert beside {POOL}",
            [f"random beside {POOL}", f"expert beside {POOL}"],
        ),
        (
            {"rules": TEAMS, "ppo.opponents": "racer+learner+expert"},
            "racer+learner+expert",
            ["racer", "racer+learner+expert"],
        ),
        (
            {"rules": THREE_TEAMS, "ppo.opponents": "racer+expert", "ppo.partners": "learner"},
            "racer+expert",
            ["racer", "racer+expert"],
        ),
    ],
)
def test_a_run_is_judged_by_what_it_was_trained_for(changes, judge, more_rows):
    config = named_config(changes, [])[1]
    assert judges_of(config) == (judge, ["random", "expert", *more_rows])
    stored = config_from(config.resolved(), "its config.toml")
    assert judges_of(stored) == judges_of(config) and stored.resolved() == config.resolved()


def test_the_shipped_configs_keep_their_judges():
    special = {"champion-small": "perfect", "solved": "perfect", "champion-v2": "champion-v1", "exploiter": "champion"}
    for file in SHIPPED.iterdir():
        if file.name.endswith(".toml"):
            stated, config = tomllib.loads(file.read_text()).get("evaluation", {}), load_config(file)
            judges = config.resolved()["evaluation"]
            assert judges["opponent"] == special.get(file.name.removesuffix(".toml"), "expert")
            assert judges["report"] == stated.get("report", ["expert"] if config.task else ["random", "expert"])


def test_a_config_that_names_its_judge_says_so_when_its_opponents_are_replaced(cli):
    command = ["train", "two-player", *settings(*TINY_RUN, "steps=1", "ppo.opponents=racer"), "--json"]
    assert "still picked against expert" in cli(*command).err
    outcome = cli(*command, "--set", "evaluation.opponent=", "--set", "evaluation.report=")
    assert "still picked" not in outcome.err
    assert [row["opponents"] for row in outcome.json()["results"]] == [["random"], ["expert"], ["racer"]]


def test_the_report_has_the_team_beside_its_partner_and_beside_itself(cli):
    changes = "rules.marbles=1", "ppo.partners=furthest", "evaluation.report=racer", "steps=1024"
    outcome = cli("train", "teams", *settings(*TINY_RUN, *changes), "--out", "run")
    assert "\nracer  " in outcome.out and "\nracer beside furthest " in outcome.out
    rows = json.loads(Path("run/report.json").read_text())["results"]
    for row, table in zip(rows, ["racer", ["racer", "furthest", "racer"]], strict=True):
        again = evaluate("run", table, games=row["games"], seed=row["seed"], luck=row["luck"])
        assert (list(again.opponents), again.wins, again.mean_rolls) == (
            row["opponents"],
            row["wins"],
            row["mean_rolls"],
        )
    summary = cli("train", "teams", *settings(*TINY_RUN, *changes), "--seeds", 0, "--json").json()
    assert [row["opponent"] for row in summary["settings"][0]["results"]] == list(map(opponents_label, rows))


@pytest.mark.parametrize(
    "config",
    [
        tiny(rules=Rules(5, marbles=1), ppo__opponents="learner", observation="board"),
        tiny(rules=FOUR, ppo__opponents={"learner": 2, "self": 1, "random": 1}, ppo__reward="support:hits"),
        tiny(rules=TEAMS, ppo__opponents="racer", ppo__partners="learner, self"),
        tiny(rules=FOUR, ppo__opponents="racer+self+random", ppo__reward="support:hits"),
        tiny("td", rules=Rules(3, marbles=1), td__opponents="random=1, self", threads=2),
        tiny(ppo__opponents="learner", ppo__games=1, ppo__rollout=2, rules__players=6, steps=16),
    ],
    ids=["shared", "mixed", "partners", "seats", "reply", "fewer steps than seats"],
)
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, config):
    assert not train(config, out=tmp_path / "broken", callback=stop_at(1)).finished
    train(resume=tmp_path / "broken")
    assert stored_tensors(tmp_path / "broken") == stored_tensors(train(config, out=tmp_path / "whole").folder)


def test_a_sweeps_curve_has_every_checkpoint_although_its_seeds_take_other_steps(cli):
    changes = "steps=6000", "ppo.opponents=learner+racer+racer", "ppo.rollout=8", "evaluation.report=random"
    assert cli("train", "shared", *settings(*TINY_RUN, *changes), "--seeds", "0,1", "--out", "sweep").code == 0

    def steps(file):
        return [int(row["steps"]) for row in csv.DictReader(Path("sweep", file).read_text().splitlines())]

    first, second = (steps(f"seed-{seed}/metrics.csv") for seed in range(2))
    assert first[1:] != second[1:] and steps("curves.csv") == pytest.approx(np.mean([first, second], axis=0), abs=0.5)
    assert cli("train", "--resume", "sweep", "--seeds", 2, "--set", "steps=12000").code == 0
    assert steps("curves.csv") == pytest.approx([0, 6000, 12_000], abs=300)


def test_a_critic_that_overflows_ends_a_shared_run():
    learner = tiny_learner(ppo__opponents="learner")
    learner.network.critic.register_forward_hook(lambda _, __, values: values * np.nan)
    games, steps = learner.algorithm.games, iter(range(100))
    take_step = games.step
    games.step = lambda: (next(steps), take_step())[1]  # so that it cannot go on for ever
    with pytest.raises(FloatingPointError):
        learner.iterate()


def as_format_2(folder, **changes):
    """Make a run look as if it had been stored in that format, with these sections."""
    latest = load_checkpoint(Path(folder, "latest.safetensors"))
    config = latest.config | {"format": 2} | {key: latest.config[key] | value for key, value in changes.items()}
    dataclasses.replace(latest, config=config).save(Path(folder, "latest.safetensors"))
    Path(folder, "config.toml").unlink()


def test_a_stored_run_keeps_its_judges_and_its_list_as_a_pool(tmp_path):
    config = tiny(rules=TEAMS, ppo__opponents=["racer", "hunter", "careful"])
    del config["evaluation.report"]
    then = {"ppo.opponents": "racer=1, hunter, careful", "evaluation.opponent": "expert"}
    train(config | then | {"evaluation.report": "random, expert"}, out=tmp_path, callback=stop_at(1))
    as_format_2(tmp_path)
    rows = train(config, out=tmp_path, resume=True).report["results"]
    assert list(map(opponents_label, rows)) == ["random", "expert"]


@pytest.mark.parametrize("name", ["learner", "racer+hunter"])
def test_in_a_stored_run_these_names_are_still_folders(cli, tmp_path, monkeypatch, name):
    train(tiny(steps=1), out=name)
    train(tiny(ppo__opponents=f"./{name}"), out="run", callback=stop_at(1))
    as_format_2("run", ppo={"opponents": {name: 1}}, evaluation={"opponent": name, "report": [name]})
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert Path(train(resume="../run").report["results"][0]["opponents"][0]).name == name


@pytest.mark.parametrize("observation", ["values", "board", "marbles"])
def test_a_reply_plays_and_is_exported_with_each_sides_own_chance(tmp_path, observation):
    import torch

    run = train(
        tiny("td", rules=Rules(3, marbles=1), observation=observation, td__opponents="random"), out=tmp_path / "a"
    )
    states = sampled_states(run.player().rules, 50)
    chances = run.network()(torch.tensor(states.before_roll().observe(observation))).sigmoid().detach().numpy()
    expected = np.array([np.roll(row, mover) for row, mover in zip(chances, states.player, strict=True)])
    for player in (run.folder, export(run.folder, tmp_path / "reply.onnx")):
        assert load_player(player).values(states) == pytest.approx(expected, abs=1e-5)
