"""What is released stays: names, arguments, flags, seeded games, and stored files."""

import ast
import hashlib
import inspect
import json
import pkgutil
import shutil
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import typer
from torch import nn

from aggravation_agents import benchmark, evaluate, load_player, tournament, train
from aggravation_agents.cli import app
from aggravation_agents.config.reading import load_config
from aggravation_agents.identity import fixed_positions
from aggravation_env import (
    SCRIPTED_PLAYERS,
    AggravationAEC,
    AggravationVectorEnv,
    EnvOptions,
    GameBatch,
    Rules,
    read_record,
)
from aggravation_env.formats.checkpoint import WEIGHTS
from aggravation_env.solver import read_solution
from support import DATA, GRID, first_legal, stop_at, stored_tensors

FORMATS = DATA / "formats"
PINNED = json.loads((DATA / "pinned.json").read_text())
SURFACE = json.loads((DATA / "surface.json").read_text())  # what 0.1.0 showed, less the changelog's breaks
VARIANTS = {
    "two": Rules(players=2),
    "four": Rules(),
    "five": Rules(players=5, marbles=3, star_exit="home", safe_stars=True),
    "teams": Rules(players=6, teams=3, marbles=2, center_exit="home", unused_six_rolls_again=False),
    "plain": Rules(players=3, arms=4, shortcuts=False),
}


def digests():
    found = {}
    for name, rules in VARIANTS.items():
        batch, digest = GameBatch(rules, 16, seed=range(16)), hashlib.sha256()
        for _ in range(700):
            for array in (batch.observe("holes"), batch.observe("board"), batch.action_masks()):
                digest.update(array.tobytes())
            digest.update(batch.step(batch.random_actions()).tobytes())
        found[f"batch {name}"] = digest.hexdigest()[:16]
    for opponent in SCRIPTED_PLAYERS:
        env, digest = (
            gymnasium.make_vec("Aggravation-v1", 16, opponents=opponent, observation="holes"),
            hashlib.sha256(),
        )
        env.reset(seed=range(16))
        for _ in range(200):
            digest.update(b"".join(array.tobytes() for array in env.step(first_legal(env.action_masks()))[:4]))
        found[f"against {opponent}"] = digest.hexdigest()[:16]
    return found | file_digests("champion-v1-*")


def file_digests(pattern):
    return {path.stem: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in WEIGHTS.glob(pattern)}


def chances_of_v2():
    """They depend on the observation "marbles" and on how the parts are added, as well as on the file."""
    found = {}
    for name, rules in VARIANTS.items():
        batch = GameBatch(rules, 8, seed=range(8))
        for _ in range(60):
            batch.step(batch.random_actions())
        found[name] = [round(float(row[0]), 5) for row in load_player("champion-v2", rules).values(batch.states)]
    return found


def feature_sums():
    """Sums, not digests, since floating point may differ in its last bits between machines."""
    found = {}
    for name, rules in VARIANTS.items():
        batch, total = GameBatch(rules, 16, seed=range(16)), 0
        for _ in range(300):
            batch.step(batch.random_actions())
            total += batch.observe("moves")[:, -16 * rules.num_actions :].reshape(-1, 16).sum(axis=0, dtype=float)
        found[name] = np.round(total, 3).tolist()
    return found


def released_figures():
    """The matches are long enough to be played in several parts."""
    house = evaluate("racer", rules=Rules(players=2, shortcuts=False), games=100)
    return {
        "evaluate": evaluate("racer", "hunter", Rules(players=3), 4000, 7, luck=None).mean_rolls,
        "luck under house rules": round(house.adjusted_win_rate, 3),
        "tournament": [pairing.wins for pairing in tournament(["racer"], Rules(players=2), 2000).cross_table],
        "benchmark": round(benchmark("duel", "racer").score, 4),
        "fixed positions": hashlib.sha256(fixed_positions(Rules()).keys().tobytes()).hexdigest()[:16],
    }


def test_the_released_names_remain():
    for owner, names in SURFACE["names"].items():
        thing = pkgutil.resolve_name(owner)
        # An attribute that `__init__` sets shows on the class only in its docstring.
        lost = [name for name in names.split() if not hasattr(thing, name) and f" {name}: " not in thing.__doc__]
        assert not lost, owner


def test_the_released_arguments_remain_with_their_places_and_defaults():
    takers = AggravationAEC, AggravationVectorEnv, EnvOptions, Rules  # `**options` go to these
    options = {key: one for taker in takers for key, one in inspect.signature(taker).parameters.items()}
    options["rules"] = options["rules"].replace(default=None)  # which stands for the default rules
    for name, call in SURFACE["calls"].items():
        released = ast.parse(f"def released{call}: ...").body[0].args
        now = {
            key: one for key, one in inspect.signature(pkgutil.resolve_name(name)).parameters.items() if key != "self"
        }
        by_place = [argument.arg for argument in released.posonlyargs + released.args]
        assert [key for key in now if now[key].kind < inspect.Parameter.VAR_POSITIONAL][: len(by_place)] == by_place, (
            name
        )
        defaults = dict(zip(reversed(by_place), reversed(released.defaults), strict=False))
        defaults |= dict(zip((one.arg for one in released.kwonlyargs), released.kw_defaults, strict=True))
        now = options | now if "options" in now else now
        for key, default in defaults.items():
            assert key in now, (name, key)
            assert default is None or ast.literal_eval(default) in (..., now[key].default), (name, key)


def test_the_released_flags_remain():
    for name, flags in SURFACE["flags"].items():
        options = typer.main.get_command(app).commands[name].params
        assert set(flags.split()) <= {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


def test_seeded_games_and_shipped_weights():
    assert digests() == PINNED["digests"]


def test_champion_v2_never_changes():
    pinned = json.loads((DATA / "champion-v2.json").read_text())
    assert file_digests("champion-v2.*") == pinned["digests"]
    for name, chances in chances_of_v2().items():
        assert chances == pytest.approx(pinned["chances"][name], abs=1e-4)


def test_move_features():
    for name, sums in feature_sums().items():
        assert sums == pytest.approx(PINNED["features"][name], abs=0.01)


@pytest.mark.parametrize("name", ["run-1", "value-1.safetensors"])
def test_checkpoints_of_format_1_play_as_they_did(name):
    assert evaluate(load_player(FORMATS / name), "random", games=200, luck=None).wins == PINNED["wins"][name]


def test_a_run_of_format_1_goes_on(cli, tmp_path):
    shutil.copytree(FORMATS / "run-1", tmp_path / "run")
    config = load_config(tmp_path / "run" / "config.toml")
    assert (config.steps, config.learning.hidden, config.rules) == (512, [4], Rules(players=2))
    assert cli("train", "--resume", "run", "--set", "steps=1024", "--json").json()["steps"] == 1024
    assert (tmp_path / "run/metrics.csv").read_text().startswith((FORMATS / "run-1/metrics.csv").read_text())


@pytest.mark.parametrize("lost", ["checkpoints", "checkpoints best.safetensors report.json config.toml run.json"])
def test_a_run_of_format_1_goes_on_without_its_other_files(cli, tmp_path, lost):
    shutil.copytree(FORMATS / "run-1", tmp_path / "run", ignore=shutil.ignore_patterns(*lost.split()))
    assert cli("train", "--resume", "run", "--json").json()["best_steps"] == 512
    assert stored_tensors("run", "best.safetensors") == stored_tensors(FORMATS / "run-1", "best.safetensors")
    assert cli("train", "--resume", "run", "--set", "steps=1024", "--json").json()["steps"] == 1024


@pytest.mark.parametrize("name", ["td-1", "pool-1", "track-2"])
def test_a_latest_checkpoint_of_each_format_goes_on(cli, tmp_path, name):
    (tmp_path / "run").mkdir()
    shutil.copy(FORMATS / f"latest-{name}.safetensors", tmp_path / "run" / "latest.safetensors")
    assert cli("train", "--resume", "run", "--set", "steps=1024", "--json").json()["steps"] == 1024


def test_a_run_with_a_config_of_format_1_keeps_its_champion_and_its_renewals(cli):
    """It is a quarter done, plays without shortcuts against "self" and "champion", and takes four checkpoints."""
    for folder in ("run", "sweep/seed-0"):
        Path(folder).mkdir(parents=True)
        shutil.copy(FORMATS / "latest-champion-2.safetensors", Path(folder, "latest.safetensors"))
    shutil.copy(FORMATS / "sweep-1.json", "sweep/sweep.json")
    typed = (FORMATS / "config-2.toml").read_text()
    Path("mine.toml").write_text(typed.replace("format = 2\n", "").replace("pool_renewals = 10\n", ""))
    Path("same.toml").write_text(typed.replace("champion", "champion-v1").replace("renewals = 10", "renewals = 4"))

    train(resume="run", callback=stop_at(256))
    assert cli("train", "mine.toml", "--out", "run", "--resume").code == 0
    assert cli("train", "mine.toml", "--seeds", "0,1", "--out", "sweep", "--resume").code == 0
    assert cli("train", "same.toml", "--set", "seed=1", "--out", "same").code == 0
    assert "Note on champion: Under these rules it is champion-v2." in cli("train", "mine.toml", "--out", "new").out
    last = "checkpoints/step-000000000512.safetensors"
    assert stored_tensors("sweep/seed-1", last) == stored_tensors("same", last)
    for folder, champion, kept in ("run", "champion-v1", 5), ("sweep/seed-0", "champion-v1", 5), ("new", "champion", 8):
        assert json.loads(Path(folder, "report.json").read_text())["results"][0]["opponents"] == [champion]
        assert len({name.split(".")[2] for name in stored_tensors(folder) if ".pool." in name}) == kept
    assert load_config(Path("new/config.toml")).resolved() == load_config(FORMATS / "config-2.toml").resolved()


def test_no_stored_match_of_the_earlier_champion_is_reused(tmp_path):
    shutil.copy(FORMATS / "tournament-champion-2.json", tmp_path / "matches.json")
    players, rules = ["champion", "racer"], Rules(players=2, shortcuts=False)
    result = tournament(players, rules, 20, out=tmp_path)
    assert (result, result.reused) == (tournament(players, rules, 20, luck=None), 1)
    assert tournament(players, rules, 20, out=tmp_path).reused == 3


def test_evaluation_plays_the_dice_that_it_was_released_with():
    assert released_figures() == json.loads((DATA / "released-figures.json").read_text())


def test_checkpoints_of_format_2_play_as_they_did():
    def small(rules, size):
        return nn.Sequential(nn.Linear(size, 4), nn.Tanh(), nn.Linear(4, rules.sides))

    own = load_player(FORMATS / "own-network-2.safetensors", network=small)
    track = load_player(FORMATS / "latest-track-2.safetensors")
    assert [evaluate(player, "random", games=200, luck=None).wins for player in (own, track)] == [36, 96]


def test_a_run_with_a_config_of_format_2_goes_on_with_its_judge(cli):
    """It trains a team against racer, and names no judge."""
    Path("run").mkdir()
    shutil.copy(FORMATS / "latest-teams-config-2.safetensors", "run/latest.safetensors")
    rows = cli("train", "--resume", "run", "--json").json()["results"]
    assert [row["opponents"] for row in rows] == [[name, "run", name] for name in ("random", "expert")]


def test_files_of_checkpoint_3_config_3_and_export_2():
    """The first is half of a run with one policy in both seats, and with a user's observation and reward."""
    own = load_player(FORMATS / "latest-shared-3.safetensors", observation=GRID)
    reply, exported = (load_player(FORMATS / name) for name in ("reply-3.safetensors", "export-reply-2.onnx"))
    assert [evaluate(player, "random", games=200, luck=None).wins for player in (own, reply, exported)] == [120, 67, 67]
    assert exported.is_reply
    assert load_config(FORMATS / "config-3.toml").resolved() == tomllib.loads((FORMATS / "config-3.toml").read_text())


def test_a_run_with_open_moves_and_hooks_goes_on(tmp_path):
    shutil.copy(FORMATS / "latest-shared-3.safetensors", tmp_path / "latest.safetensors")
    assert train(resume=tmp_path, settings={"observation": "support:GRID", "ppo.reward": "support:hits"}).steps >= 256


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_sweep_goes_on_by_its_folder(cli, version):
    """Each is `quick` as it was then, for two seeds and two values, cut off in its third run, without a plan.json."""
    shutil.copytree(FORMATS / f"sweep-cut-off-{version}", "sweep")
    outcome = cli("train", "--resume", "sweep", "--json")
    assert "does not list its runs" in outcome.err and "seed-0, which has done 256 steps" in outcome.err
    cells = outcome.json()["settings"]
    assert [(cell["set"], len(cell["runs"])) for cell in cells] == [(["ppo.epochs=1"], 2), (["ppo.epochs=2"], 2)]
    begun, added = (tomllib.loads(Path(run, "config.toml").read_text()) for run in cells[1]["runs"])
    assert added == begun | {"seed": 1}
    assert (added["format"], added["ppo"]["epochs"], len(added["ppo"]["opponents"])) == (1, 2, {1: 4, 2: 1}[version])


def test_a_stored_sweep_takes_the_rest_of_its_grid_from_its_command(cli):
    shutil.copytree(FORMATS / "sweep-cut-off-1", "sweep", ignore=shutil.ignore_patterns("01-*", "seed-1"))
    command = ["--seeds", 0, "--grid", "ppo.epochs=1,2", "--out", "sweep", "--resume"]
    assert cli("train", "quick", *command).refused("other settings", "aggravation train --resume sweep\n")
    assert cli("train", "sweep/00-ppo.epochs=1/seed-0/config.toml", *command).code == 0
    assert Path("sweep/01-ppo.epochs=2/seed-0/report.json").exists()


@pytest.mark.parametrize("command", [[FORMATS / "run-1" / "config.toml", "--seeds", 0], []])
def test_a_sweep_of_format_1_opens(cli, tmp_path, command):
    shutil.copytree(FORMATS / "run-1", tmp_path / "sweep" / "seed-0")
    shutil.copy(FORMATS / "sweep-1.json", tmp_path / "sweep" / "sweep.json")
    summary = cli("train", *command, "--out", "sweep", "--resume", "--json").json()
    for row in summary["settings"][0]["results"]:
        assert row.pop("adjusted_win_rates") == [row.pop("adjusted_mean")]
        assert row.pop("adjusted_interval") is None
    assert summary == json.loads((FORMATS / "sweep-1.json").read_text())


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_tournament_of_each_format_goes_on(tmp_path, version):
    shutil.copy(FORMATS / f"tournament-{version}.json", tmp_path / "matches.json")
    players, rules = ["racer", "hunter"], Rules(players=2)
    result = tournament(players, rules, 100, out=tmp_path)
    fresh = tournament(players, rules, 100, luck="auto" if version == 3 else None)
    assert (result.reused, result.luck, bool(result.notes)) == (3, fresh.luck, version < 3)
    for stored, played in zip(result.cross_table, fresh.cross_table, strict=True):
        assert (stored.wins, stored.adjusted_win_rate) == pytest.approx(
            (played.wins, played.adjusted_win_rate), abs=1e-4
        )
    assert version == 3 or result == fresh


def test_a_tournament_that_began_without_adjustment_goes_on_so_and_says_it(cli):
    stored = json.loads((FORMATS / "tournament-2.json").read_text())
    Path("t").mkdir()
    Path("t/matches.json").write_text(json.dumps(stored | {key: stored[key][:1] for key in ("pairs", "deals_by_wins")}))
    outcome = cli("tournament", "racer", "hunter", "--players=2", "--games=100", "--out=t")
    assert "goes on without" in outcome.out and "1 of 3" in outcome.out
    ended = json.loads(Path("t/matches.json").read_text())
    assert ended.keys() == stored.keys() and ended["format"] == 2
    assert sorted(ended["deals_by_wins"]) == sorted(stored["deals_by_wins"])


def test_a_record_and_a_solution_of_format_1():
    assert str(read_record(FORMATS / "record-1.txt")) == (FORMATS / "record-1.txt").read_text()
    solution = read_solution(FORMATS / "solution-1.safetensors", Rules(players=2, marbles=1))
    assert solution.first_player_wins == pytest.approx(0.528965, abs=1e-6)
