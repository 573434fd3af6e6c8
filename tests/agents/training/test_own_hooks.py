"""A user's own reward, observation and kind of player, in the trainer and in checkpoints."""

import dataclasses
import inspect
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from aggravation_agents import evaluate, export, load_player, make_sb3_env, tournament, train
from aggravation_agents.training.algorithms.td import TD
from aggravation_env import InputError, Observation, Rules
from aggravation_env.formats.checkpoint import load_checkpoint
from support import (
    GRID,
    ROOT,
    best_legal,
    files_in,
    hits,
    python,
    sampled_states,
    stop_at,
    stored_tensors,
    tiny,
    without,
    write_grid,
)

HOOKS = """
    import pathlib
    import support
    from aggravation_env import Observation

    pathlib.Path("imported").touch()
    grid = Observation("Grid", (2, 5), lambda states, player: support.write_grid(states, player) * 1.0)
    other = Observation("other", 11, lambda states, player: states.observe("holes", player))

    def paid(states, actions):
        return support.hits(states, actions) * 1.0
"""
STATES = sampled_states(Rules(2), 200)


def convolution(rules, size):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rows, self.head = torch.nn.Conv1d(2, 4, 5), torch.nn.Linear(4, rules.num_actions + 1)

        def forward(self, observations):
            found = self.head(self.rows(observations)[:, :, 0])
            return found[:, 1:], found[:, 0]

    return Net()


@pytest.mark.parametrize(
    ("algorithm", "changes", "code"),
    [("ppo", {}, {}), ("ppo", {"ppo__opponents": "learner, self"}, {"network": convolution}), ("td", {}, {})],
)
def test_an_own_observation_trains_resumes_plays_and_exports(tmp_path, algorithm, changes, code):
    config = tiny(algorithm, observation=GRID, **changes)
    train(config, out=tmp_path / "run", callback=stop_at(1), **code)
    with pytest.raises(InputError, match="<Grid> was given as a Python object"):
        train(resume=tmp_path / "run", **code)
    run = train(resume=tmp_path / "run", settings={"observation": "support:GRID"}, **code)
    assert stored_tensors(run.folder) == stored_tensors(train(config, out=tmp_path / "whole", **code).folder)
    for stored, more in (run.folder, code), (export(run.folder, tmp_path / "a.onnx", observation=GRID, **code), {}):
        with pytest.raises(InputError, match=r"'Grid' of shape \(2, 5\). A checkpoint never imports"):
            load_player(stored, **more)
        player = load_player(stored, observation=GRID, **more)
        assert np.array_equal(player.act(STATES), run.player().act(STATES)) and not player.thread_safe
    if algorithm == "ppo":
        logits = run.network()(torch.tensor(write_grid(STATES, STATES.player)).float())[0].detach()
        assert np.array_equal(player.act(STATES), best_legal(logits, STATES))


def test_only_the_observation_of_its_training_plays_a_checkpoint(cli, write_module):
    write_module("hooks", HOOKS)
    train(tiny(steps=1, observation="hooks:grid", ppo__reward="hooks:paid"), out="run")
    train(tiny(steps=1, observation="hooks:other"), out="other")
    Path("imported").unlink(), sys.modules.pop("hooks")
    assert cli("evaluate", "run").refused("--observation MODULE:NAME")
    Path("run/config.toml").unlink()
    assert cli("train", "--resume", "run").refused("never imports", "hooks:grid, hooks:paid")
    assert not Path("imported").exists()

    both = "--observation", "hooks:other", "--observation", "hooks:grid"
    found = cli("evaluate", "run", "--opponents", "other", "--games", 8, *both, "--json").json()
    assert [seat["observation"] for seat in found["settings"]] == ["Grid", "other"]
    assert cli("evaluate", "run", *both[:2]).refused("and not on 'other' of shape (11,)")
    mirrored = dataclasses.replace(GRID, write=lambda *given: write_grid(*given)[:, ::-1])
    with pytest.raises(InputError, match="writes other numbers"):
        load_player("run", observation=mirrored)
    train(tiny(steps=1, ppo__opponents={"run": {"observation": "hooks:grid"}}), out="rival")
    for _ in range(2):  # code may have changed, so its matches are played again
        assert tournament(["run/best.safetensors"], games=2, observation=GRID, out="league").reused == 0
    code = "import support, aggravation_env; print(aggravation_env.load_player('run', observation=support.GRID))"
    assert "player run" in python(f"{without('torch')}\nsys.path.append({str(ROOT / 'tests')!r})\n{code}")


def test_a_run_goes_on_from_elsewhere_and_only_with_the_same_hooks(write_module, tmp_path, monkeypatch):
    write_module("hooks", HOOKS)
    write_module("nets", f"import torch\n{inspect.getsource(convolution)}")
    config = tiny(observation="hooks:grid", ppo__reward="hooks:paid", network="nets:convolution")
    train(config, out="run", callback=stop_at(1))
    before = files_in("run")
    for old, words in ("player) * 1.0", '"Grid" is not the one'), ("actions) * 1.0", "pays other"):
        write_module("hooks", HOOKS.replace(old, old.replace("1.0", "2.0")))
        with pytest.raises(InputError, match=words):
            train(resume="run")
    with pytest.raises(InputError, match=r"other settings for ppo\.reward"):
        train(resume="run", settings={"ppo.reward": ""})
    assert files_in("run") == before
    write_module("hooks", HOOKS)
    sys.path.remove(str(tmp_path))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert train(resume="../run").finished


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ppo__reward": lambda states, actions: np.zeros(len(states))}, r"reward function lambda must return"),
        ({"ppo__reward": "hits"}, "Write rewards:hits"),
        ({"observation": Observation("odd", 3, write_grid)}, 'observation "odd" must return'),
        ({"observation": Observation("noise", 1, lambda _, seen: np.random.rand(len(seen), 1))}, "the same numbers"),
        ({"observation": write_grid}, "Or give an Observation"),
        ({"observation": GRID, "network": "track"}, "use mlp, or your own"),
    ],
)
def test_a_faulty_hook_is_refused_before_a_folder_is_made(tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        train(tiny(**changes), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_reward_is_no_part_of_a_win_rate(tmp_path):
    def everybody_wins(states, actions):
        return hits(states, actions) + 5

    run = train(tiny(ppo__reward=everybody_wins, ppo__opponents="expert", ppo__rollout=128), out=tmp_path)
    (row,) = run.report["results"]
    assert run.updates[-1]["running_win_rate"] < 0.5
    assert evaluate(run.folder, "random", games=row["games"], seed=row["seed"]).wins == row["wins"]


@pytest.mark.parametrize("normalized", [False, True])
def test_an_sb3_model_plays_from_an_own_observation(tmp_path, normalized):
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.vec_env import VecNormalize

    env = make_sb3_env(8, seed=0, players=2, observation=GRID)
    model = MaskablePPO("MlpPolicy", env := VecNormalize(env) if normalized else env, n_steps=8, n_epochs=1).learn(64)
    model.save(tmp_path / "model.zip")
    seen = STATES.observe(GRID)
    seen = env.normalize_obs(seen) if normalized else seen
    expected, _ = model.predict(seen, action_masks=STATES.action_masks(), deterministic=True)
    statistics = {"vec_normalize": env} if normalized else {}
    for given, options in (model, {}), (tmp_path / "model.zip", statistics):
        assert np.array_equal(load_player(given, STATES.rules, observation=GRID, **options).act(STATES), expected)
        with pytest.raises(InputError, match="Observation of your own"):
            load_player(given, STATES.rules)
    if normalized:
        with pytest.raises(InputError, match="trained under VecNormalize"):
            load_player(tmp_path / "model.zip", STATES.rules, observation=GRID)


@pytest.fixture
def alphazero(write_module):
    write_module("az", (ROOT / "examples" / "alphazero.py").read_text() + "\nopen('imported', 'w').close()")
    section = {"games": 64, "rollout": 1, "batch_size": 64}
    config = {key: value for key, value in tiny("td", rules__marbles=1, steps=256).items() if "td." not in key}
    return config | {"algorithm": "az:AlphaZero", "alphazero": section, "evaluation.games": 4}


def test_an_algorithm_supplies_its_player_and_its_checkpoints_hold_no_code(cli, alphazero):
    train(alphazero, out="run", callback=stop_at(1))
    run = train(resume="run")
    assert stored_tensors("run") == stored_tensors(train(alphazero, out="whole").folder)
    module, states = sys.modules["az"], sampled_states(Rules(2, marbles=1), 300)
    search = module.Search(run.network(), "moves", module.AlphaZeroSettings())
    assert np.array_equal(load_player("run", algorithm=module.AlphaZero).act(states), search.act(states))

    Path("imported").unlink(), sys.modules.pop("az")
    assert cli("evaluate", "run").refused("never imports", "--algorithm az:AlphaZero")
    assert cli("export", "run", "run.onnx").refused("no ONNX file can hold")
    assert not Path("imported").exists()
    (row,) = run.report["results"]
    flags = "--opponents", "random", "--games", row["games"], "--seed", row["seed"], "--algorithm", "az:AlphaZero"
    assert cli("evaluate", "run", *flags, "--json").json()["wins"] == row["wins"]
    assert cli("evaluate", "expert", "--algorithm", "az:AlphaZero").refused("cannot apply")
    rival = {"run": {"algorithm": "az:AlphaZero"}}
    assert train(tiny(steps=1, ppo__rollout=1, rules__marbles=1, ppo__opponents=rival, evaluation__games=2)).finished


class Worst(TD):
    """A shipped network, with a player that does the opposite of what it has learned."""

    name, observation = "worst", GRID

    @staticmethod
    def player_of(network, rules, observation, settings):
        class Player:
            def values(self, states):
                chances = (-network(torch.tensor(states.observe(observation)))).softmax(1).numpy()
                return np.where(states.player[:, None], chances[:, ::-1], chances)

        return Player()


def own(algorithm, **changes):
    config = tiny("td", steps=1024, **changes) | {"algorithm": algorithm}
    return {key.replace("td.", "worst."): value for key, value in config.items()}


def test_an_algorithm_brings_its_observation_and_may_use_a_shipped_network(tmp_path):
    train(own(Worst), out=tmp_path / "run", callback=stop_at(0))
    run = train(resume=tmp_path / "run", settings={"algorithm": Worst})
    expected = Worst.player_of(run.network().requires_grad_(False), None, GRID, None).values(STATES.before_roll())
    assert load_player(run.folder, algorithm=Worst).values(STATES) == pytest.approx(expected)


class Best(Worst):
    @staticmethod
    def player_of(network, *others):
        return Worst.player_of(lambda observations: -network(observations), *others)


def test_only_the_player_of_its_training_plays_a_checkpoint_or_goes_on(tmp_path):
    run = train(own(Worst), out=tmp_path, callback=stop_at(1))
    with pytest.raises(InputError, match="makes other moves than it did"):
        load_player(tmp_path, algorithm=Best)
    with pytest.raises(InputError, match="makes other moves than it did"):
        train(resume=tmp_path, settings={"algorithm": Best})
    assert np.array_equal(load_player(tmp_path, algorithm=[Best, Worst]).act(STATES), run.player().act(STATES))


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"player_of": lambda self, network, rules, observation, settings: None}, "is a static method"),
        ({"player_of": staticmethod(lambda *_: None)}, "returned None"),
        ({"player_of": staticmethod(lambda *_: 3)}, "player_of.* returned what cannot play"),
        ({"learns": "custom"}, "No shipped network fits"),
        ({"learns": "custom", "player_of": None}, "needs player_of"),
        ({"learns": "custom", "default_network": lambda *_: torch.nn.Flatten(0)}, "a tensor with 1 rows"),
    ],
)
def test_a_faulty_algorithm_is_refused_before_a_folder_is_made(tmp_path, members, words):
    with pytest.raises(InputError, match=words):
        train(own(type("Faulty", (Worst,), members)), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_checkpoint_cannot_name_code_as_its_observation(tmp_path, tiny_run, write_module):
    write_module("hooks", HOOKS)
    shutil.copy(tiny_run / "best.safetensors", "best")
    dataclasses.replace(load_checkpoint("best"), observation="hooks:grid").save("evil")
    with pytest.raises(InputError, match="Unknown observation"):
        load_player("evil")
    assert not Path("imported").exists()
