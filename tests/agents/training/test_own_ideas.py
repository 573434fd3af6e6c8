"""A user's own network, opponents and algorithm in the trainer."""

import ast
import dataclasses
import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import aggravation_agents
import aggravation_env
from aggravation_agents import compare, evaluate, load_player, tournament, train
from aggravation_agents.config.reading import config_from, overrides_from
from aggravation_agents.training.algorithms.td import TD
from aggravation_agents.training.job import Job
from aggravation_agents.training.learner import Learner
from aggravation_env import InputError, OpponentPool, Rules, ValueNetwork
from aggravation_env.formats.checkpoint import load_checkpoint
from support import (
    ROOT,
    TINY_RUN,
    files_in,
    python,
    recorded_game,
    sampled_states,
    settings,
    stop_at,
    stored_tensors,
    tiny,
)

NETS = """
    import pathlib
    import torch
    from torch import nn

    pathlib.Path("imported").touch()

    class Net(nn.Module):
        def __init__(self, rules, size, outputs=None):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(size, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.ELU())
            self.head, self.is_policy = nn.LazyLinear(outputs or rules.num_actions + 1), not outputs

        def forward(self, observations):
            out = self.head(self.body(observations))
            return (out[:, 1:], out[:, 0]) if self.is_policy else out

    def values(rules, size):
        return Net(rules, size, rules.sides)
"""


class Policy(nn.Module):
    def __init__(self, rules, size, finish=lambda logits, values: (logits, values[:, 0])):
        super().__init__()
        self.logits, self.values, self.finish = nn.Linear(size, rules.num_actions), nn.Linear(size, 1), finish

    def forward(self, observations):
        return self.finish(self.logits(observations), self.values(observations))


@pytest.mark.parametrize(
    ("algorithm", "network", "changes"),
    [
        ("ppo", "nets:Net", {"observation": "board", "ppo__opponents": {"self": 3, "racer": 1}}),
        ("td", "nets:values", {"observation": "holes", "threads": 2}),
    ],
)
def test_a_users_network_resumes_exactly(write_module, algorithm, network, changes):
    write_module("nets", NETS)
    config = tiny(algorithm, steps=2048, evaluation={"games": 4, "final_games": 4, "playoff_games": 4}, **changes)
    whole = train(config, out="whole", network=network)
    train(config, out="part", network=network, callback=stop_at(1024))
    assert train(resume="part").finished
    assert stored_tensors("part") == stored_tensors("whole")
    states = sampled_states(Rules(2), 200)
    assert np.array_equal(load_player("part", network=network).act(states), whole.player().act(states))
    assert not whole.network().training


@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 30_000), ("td", 60_000)])
def test_a_users_network_learns(tmp_path, algorithm, steps):
    def values(rules, size):
        return nn.Sequential(nn.Linear(size, 16), nn.Tanh(), nn.Linear(16, rules.sides))

    players, config = (
        [],
        tiny(algorithm, steps=steps, evaluation__checkpoints=1, **{f"{algorithm}__learning_rate": 0.01}),
    )
    network = Policy if algorithm == "ppo" else values
    train(config, out=tmp_path, network=network, callback=lambda progress: players.append(progress.player()))
    assert compare(players[-1], players[0], games=4000, luck="race").verdict == "better"


def test_a_checkpoint_never_imports_what_it_names(cli, write_module):
    write_module("nets", NETS)
    arguments = ["champion-two", *settings(*TINY_RUN, "network=nets:values", "steps=1024")]
    assert cli("train", *arguments, "--out", "run").code == 0
    write_module("nets", NETS)
    Path("imported").unlink()
    Path("run/config.toml").unlink()
    recorded_game().save("game.txt")
    commands = [
        ["evaluate", "run", "--games", 8, "--opponents", "random"],
        ["evaluate", "expert", "--games", 8, "--opponents", "run"],
        ["evaluate", "expert", "--games", 8, "--opponents", "random", "--players", 2, "--luck", "run"],
        ["tournament", "run", "--games", 8],
        ["replay", "game.txt", "--judge", "run", "--json"],
    ]
    for words in commands:
        assert cli(*words).refused("never imports", "--network nets:values")
    assert cli("play", "--opponents", "run").refused("never imports")
    assert cli("train", "--resume", "run").refused("never imports", "nets:values")
    assert cli("train", "two-player", "--set", "ppo.opponents=run").refused("never imports")
    assert cli("train", "champion-two", "--set", "start_from=run").refused("does not fit")
    assert "nets" not in sys.modules and not Path("imported").exists()
    for words in commands:
        assert cli(*words, "--network", "nets:values").code == 0
    assert cli("train", "--resume", "run", "--set", "network=nets:values").code == 0
    assert cli("evaluate", "expert", "--network", "nets:values").refused("cannot apply")
    opponent = "ppo.opponents={run={network='nets:values'}}"
    assert cli("train", "two-player", *settings(*TINY_RUN, opponent, "steps=1")).code == 0


def test_another_network_of_the_same_shapes_is_refused(tmp_path):
    def mirrored(rules, size):
        return Policy(rules, size, lambda logits, values: (-logits, values[:, 0]))

    run = train(tiny(), out=tmp_path, network=lambda *sizes: Policy(*sizes), callback=stop_at(2048))
    before = files_in(tmp_path)
    with pytest.raises(InputError, match="other outputs"):
        load_player(tmp_path, network=mirrored)
    with pytest.raises(InputError, match="other outputs"):
        train(resume=tmp_path, network=mirrored)
    with pytest.raises(InputError, match="Give it again"):
        train(resume=tmp_path)
    assert files_in(tmp_path) == before
    assert evaluate(load_player(tmp_path, network=[mirrored, Policy]), games=40) == evaluate(run.player(), games=40)
    assert len(tournament([tmp_path], games=8, network=Policy).ratings) == 3
    assert train(resume=tmp_path, network=Policy).finished


def test_plain_layers_play_compiled_and_without_torch(tmp_path):
    def layers(rules, size):
        return nn.Sequential(nn.Linear(size, 8), nn.ReLU(), nn.Linear(8, rules.sides))

    assert isinstance(train(tiny("td", steps=1), out=tmp_path, network=layers).player(), ValueNetwork)
    code = "import sys, aggravation_env as e; e.load_player(sys.argv[1]); print('torch' in sys.modules)"
    assert python(code, tmp_path) == "False\n"


def test_a_module_that_is_handed_out_twice_is_left_alone(tmp_path):
    module = Policy(Rules(2), aggravation_env.observation_size(Rules(2)))
    before = module.logits.weight.clone()
    run = train(tiny(steps=1, ppo__opponents="self"), out=tmp_path, network=lambda *_: module)
    assert torch.equal(module.logits.weight, before)
    assert stored_tensors(run.folder)["module.logits.weight"] != before.detach().numpy().tobytes()


def test_layers_with_a_hook_are_not_plain(tmp_path):
    def hooked(rules, size):
        layers = nn.Sequential(nn.Linear(size, 8), nn.ReLU(), nn.Linear(8, rules.sides))
        layers[0].register_forward_hook(lambda _, __, output: 3 * output)
        return layers

    run, states = train(tiny("td"), out=tmp_path, network=hooked, callback=stop_at(0)), sampled_states(Rules(2), 50)
    expected = run.network()(torch.tensor(states.observe("values"))).softmax(1)[:, 0].detach().numpy()
    assert run.player().values(states)[np.arange(50), states.player] == pytest.approx(expected, abs=1e-6)


def test_a_network_that_is_random_in_play_is_warned_of(tmp_path):
    noisy = finishing(lambda logits, values: (nn.functional.dropout(logits), values[:, 0]))
    with pytest.warns(UserWarning, match="random in evaluation mode"):
        train(tiny(), out=tmp_path, network=noisy, callback=stop_at(0))


def test_an_algorithms_own_rates_and_state(tmp_path):
    class Grouped(TD):
        def start(self):
            super().start()
            first, *rest = self.network.parameters()
            self.optimizer = torch.optim.SGD([{"params": [first], "lr": 0.1}, {"params": rest}], lr=1)

    learner = Learner(Job.load(config_from({}, "", overrides_from(tiny("td") | {"algorithm": Grouped}))))
    learner.iterate()
    assert [group["lr"] for group in learner.algorithm.optimizer.param_groups] == pytest.approx([0.0002, 0.002])
    Grouped.state_dict = lambda _: {"nested": {"a": 0.0}}
    with pytest.raises(InputError, match=r"flat dict .* 'nested'"):
        train(tiny("td"), settings={"algorithm": Grouped}, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


class Forgetful(Policy):
    seen = 0

    def forward(self, observations):
        self.seen += self.training
        return super().forward(observations + self.seen)


def finishing(finish):
    return lambda rules, size: Policy(rules, size, finish)


@pytest.mark.parametrize(
    ("algorithm", "network", "words"),
    [
        ("ppo", finishing(lambda logits, values: (logits, values)), r"\(1, 20\) and \(1,\), but .* \(1, 1\)"),
        ("ppo", finishing(lambda logits, values: (logits, values.squeeze())), r"a tensor \(\)"),
        ("ppo", finishing(lambda logits, values: (values[:, 0], logits)), "must return logits and values"),
        ("ppo", finishing(lambda logits, values: logits), "must return logits and values"),
        ("ppo", finishing(lambda logits, values: (logits.double(), values[:, 0])), "float32"),
        ("ppo", finishing(lambda logits, values: (logits * np.nan, values[:, 0])), "NaN"),
        ("ppo", finishing(lambda logits, values: (logits.detach(), values[:, 0])), "no weight"),
        ("ppo", finishing(lambda logits, values: (logits.exp().add_(1), values[:, 0])), "backward"),
        ("ppo", lambda rules, size: Policy(rules, size + 1), '"moves" observations of shape'),
        ("ppo", lambda rules, size: Policy(rules, size).bfloat16(), "cannot hold"),
        ("ppo", lambda rules: None, r"takes \(rules, observation_size\)"),
        ("ppo", lambda rules, size: None, "returned None"),
        ("ppo", nn.Linear(1, 1), "is a function"),
        ("ppo", Forgetful, "outside its state_dict"),
        ("td", lambda rules, size: nn.Sequential(nn.ReLU(inplace=True), nn.Linear(size, 2)), "changes its input"),
        ("ppo", "nowhere:make", "Cannot import"),
        ("td", Policy, "one tensor of logits"),
        ("td", lambda rules, size: nn.Linear(size, 1), r"\(1, 2\)"),
    ],
)
def test_a_wrong_network_is_refused_before_the_run_begins(tmp_path, monkeypatch, algorithm, network, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=words):
        train(tiny(algorithm), network=network)
    assert not list(tmp_path.iterdir())


def test_opponents_say_which_observation_they_need(write_module):
    write_module(
        "bots", "def act(observations, masks):\n    assert observations.shape[1] == 11\n    return masks.argmax(1)"
    )
    config = tiny(ppo__opponents={"bots:act": {"observation": "holes"}, "racer": 2}, evaluation__opponent="bots:act")
    train(config, settings={"steps": 1024}, out="run", callback=stop_at(0))
    assert train(resume="run").finished
    with pytest.raises(InputError, match="cannot apply to racer"):
        train(tiny(ppo__opponents={"racer": {"observation": "holes"}}))


def test_opponents_say_which_method_to_use(write_module):
    text = """
        class Bot:
            def act(self, states): raise NotImplementedError
            def action_values(self, states): return 1.0 * states.action_masks()
    """
    write_module("bots", text)
    train(tiny(steps=1024, ppo__opponents={"bots:Bot": {"method": "action_values"}}), out="run", callback=stop_at(0))
    assert train(resume="run").finished
    with pytest.raises(InputError, match=r"output .* cannot apply to racer"):
        train(tiny(ppo__opponents={"racer": {"output": 1}}))


def test_python_objects_are_opponents_too(tmp_path):
    asked = []

    def first(observations, masks):
        asked.append(len(masks))
        return masks.argmax(1)

    others = [lambda _, masks: masks.argmax(1), lambda _, masks: masks.argmax(1), OpponentPool(["racer", "hunter"])]
    config = tiny(ppo__opponents=[first, *others], evaluation__report=[others[0]])
    train(config, out=tmp_path, callback=stop_at(2048))
    assert sum(asked) > 1100  # more than it takes to know it again
    assert len(tomllib.loads((tmp_path / "config.toml").read_text())["ppo"]["opponents"]) == 4
    with pytest.raises(InputError, match="Python object"):
        train(resume=tmp_path)
    assert train(config, resume=tmp_path).finished


@pytest.mark.parametrize("name", ["ppo", "td"])
def test_an_algorithm_is_one_file_on_public_names(write_module, name):
    text = (ROOT / "agents" / "training" / "algorithms" / f"{name}.py").read_text()
    public = {package.__name__: package.__all__ for package in (aggravation_env, aggravation_agents)}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and (node.level or "aggravation" in node.module):
            assert {alias.name for alias in node.names} <= set(public[node.module])
    assert not re.search(r"\._[a-z]|def _[a-z]|noqa", text)
    write_module("mine", text.replace(f'= "{name}", ', '= "mine", '))
    shipped = tiny(name, steps=2048)
    config = {key.replace(f"{name}.", "mine."): value for key, value in shipped.items()}
    train(config, settings={"algorithm": f"mine:{name.upper()}"}, out="mine", callback=stop_at(1024))
    assert stored_tensors(train(resume="mine").folder) == stored_tensors(train(shipped, out="shipped").folder)


def test_a_sweep_of_a_users_network(cli, write_module):
    write_module("nets", NETS)
    arguments = [
        "two-player",
        *settings(*TINY_RUN, "steps=1", "evaluation.report=random"),
        "--grid",
        "network=nets:Net,mlp",
        "--json",
    ]
    assert [cell["set"] for cell in cli("train", *arguments).json()["settings"]] == [
        ["network=nets:Net"],
        ["network=mlp"],
    ]


def test_a_fault_in_a_users_network_is_not_called_ours(cli, write_module):
    write_module(
        "nets", NETS.replace("out = self.head(", "assert len(observations) < 20\n            out = self.head(")
    )
    outcome = cli("train", "two-player", *settings(*TINY_RUN, "network=nets:Net", "evaluation.games=2"))
    assert outcome.refused("Your code raised AssertionError", "nets.py, line 15")


@pytest.mark.parametrize(
    "named",
    [
        {"algorithm": "nets:Net"},
        {"ppo": {"opponents": "expert, nets:Net=2"}},
        {"evaluation": {"report": [{"player": "run", "network": "nets:Net"}]}},
        {"evaluation": {"opponent": "nets:Net@1"}},
    ],
)
def test_the_settings_in_a_checkpoint_import_nothing(cli, write_module, tiny_run, named):
    write_module("nets", NETS)
    latest = load_checkpoint(tiny_run / "latest.safetensors")
    dataclasses.replace(latest, config=latest.config | named).save("run/latest.safetensors")
    assert cli("train", "--resume", "run").refused("never imports", "nets:Net")
    assert not Path("imported").exists()
