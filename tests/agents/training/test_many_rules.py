"""One network for many sets of rules: training it, and what its checkpoints can do."""

import json
import warnings

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from aggravation_agents import evaluate, export, make_soap, train
from aggravation_agents.config.reading import config_from, find_config, load_config, overrides_from
from aggravation_agents.training.algorithms import mixed_td
from aggravation_agents.training.algorithms.td import TD, lambda_returns
from aggravation_agents.training.job import Job
from aggravation_env import InputError, PooledNetwork, Rules, load_player, observation_layout
from support import DATA, python, sampled_states, stop_at, stored_tensors, tiny, tiny_learner, without

TWO, TEAMS = Rules(players=2, marbles=2), Rules(teams=2, marbles=2, shortcuts=False)
VARY = {"players": {2: 3, 4: 1}, "teams": ["none", 2], "shortcuts": [True, False]}


def mixed(**changes):
    own = {"vary": VARY, "draws": 4, "games": 8, "rollout": 16, "batch_size": 64, "hidden": [8, 8, 4, 4]}
    return {f"mixed_td__{key}": value for key, value in own.items()} | {"rules__marbles": 2} | changes


def chances(logits, states):
    by_turn, sides = torch.as_tensor(logits).softmax(1).detach().numpy(), states.rules.sides
    return np.take_along_axis(by_turn, (np.arange(sides) - states.player[:, None]) % sides, axis=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tiny("mixed_td", **mixed(steps=8192)), out=tmp_path_factory.mktemp("mixed"))


def test_a_checkpoint_plays_each_of_its_rules_as_the_module_does_and_no_others(run):
    for rules in (TWO, TEAMS, TWO.replace(players=4)):
        states = sampled_states(rules, 40).before_roll()
        logits = run.network()(torch.tensor(states.observe("marbles")), rules)
        assert load_player(run.folder, rules).values(states) == pytest.approx(chances(logits, states), abs=1e-5)
    assert load_player(run.folder).rules == TWO
    for option, value in ("players", 3), ("arms", 6), ("marbles", 4):
        with pytest.raises(InputError, match=rf"with players in \[2, 4\].*differ in {option}\."):
            run.player(TWO.replace(**{option: value}))
    for wrong in (), (TWO,):
        with pytest.raises(InputError, match=r"network\(observations, rules\)"):
            run.network()(torch.tensor(states.observe("marbles")), *wrong)


def test_it_learns_to_play_under_all_of_them(run):
    for rules in (TWO, TEAMS):
        assert evaluate(run.folder / "latest.safetensors", "random", rules, 400).adjusted_interval[0] > 0.6


def test_a_resumed_run_ends_with_the_same_weights(tmp_path):
    config = tiny("mixed_td", **mixed(steps=2048, threads=2))
    train(config, out=tmp_path / "broken", callback=stop_at(1024))
    resumed, whole = train(resume=tmp_path / "broken"), train(config, out=tmp_path / "whole")
    assert stored_tensors(resumed.folder) == stored_tensors(whole.folder)


def test_rules_are_drawn_by_the_product_of_their_weights():
    algorithm = tiny_learner("mixed_td", **mixed()).algorithm
    drawn = [rules for _ in range(1000) for rules in algorithm.draw()]
    shares = {rules: drawn.count(rules) / len(drawn) for rules in algorithm.rule_sets}
    assert len(shares) == 6
    assert shares == pytest.approx({rules: 0.3 if rules.players == 2 else 0.1 for rules in shares}, abs=0.02)


def test_the_part_of_an_option_learns_more_slowly_than_the_others():
    algorithm = tiny_learner("mixed_td", **mixed(mixed_td__optimizer="adam")).algorithm
    states, rate = sampled_states(TEAMS, 40).before_roll(), algorithm.optimizer.param_groups[0]["lr"]
    # Adam's first step moves each weight of the shared part, the seating's and the option's by the learning rate.
    steps = {TWO: 1, TWO.replace(shortcuts=False): 1 + 1 / 8, TEAMS.replace(shortcuts=True): 2}
    before = {rules: algorithm.player(rules).layers[0][0] for rules in steps}
    algorithm.learn(states, torch.tensor([[1.0], [0.0]]).expand(2, len(states)), TEAMS)
    moved = {rules: np.abs(algorithm.player(rules).layers[0][0] - before[rules]).max() / rate for rules in steps}
    assert moved == pytest.approx(steps, rel=0.01)


def test_the_shipped_config_has_every_set_of_rules():
    assert len(set(Job.load(load_config(find_config("champion-v2"))).blueprint.rule_sets)) == 1536


@pytest.mark.parametrize("more", [False, True])
def test_a_run_for_fewer_or_more_rules_can_start_from_it(run, tmp_path, more):
    wider = tiny("mixed_td", **mixed(mixed_td__vary=VARY | {"marbles": [1, 2]}))
    single = tiny("td", network="pooled", td__hidden=[8, 8, 4, 4], rules=TEAMS)
    begun = train(wider if more else single, settings={"start_from": run.folder}, out=tmp_path, callback=stop_at(0))
    states = sampled_states(TEAMS, 40).before_roll()
    before, after = (load_player(folder, TEAMS).values(states) for folder in (run.folder, begun.folder))
    assert after == pytest.approx(before, abs=1e-6)


def test_an_exported_file_is_the_network_for_one_set_of_rules(run, tmp_path):
    player, states = load_player(run.folder, TEAMS), sampled_states(TEAMS, 40).before_roll()
    path = export(run.folder, tmp_path / "teams.onnx", TEAMS)
    logits = onnxruntime.InferenceSession(path).run(None, {"observations": states.observe("marbles")})[0]
    assert chances(logits, states) == pytest.approx(player.values(states), abs=1e-5)
    assert isinstance(load_player(path), PooledNetwork)
    assert np.array_equal(load_player(path).values(states), player.values(states))
    with pytest.raises(InputError, match="does not fit"):
        load_player(path, TWO)


class PerPlayer(nn.Module):
    def __init__(self, rules, size):
        super().__init__()
        self.score = nn.Linear(observation_layout(rules, "marbles")["players"].shape[-1], 1)

    def forward(self, observations, rules):
        scores = self.score(observation_layout(rules, "marbles")["players"].of(observations))
        return scores.view(-1, rules.players // rules.sides, rules.sides).sum(1)


@pytest.mark.filterwarnings("ignore:.*hidden has no effect")
def test_a_users_network_is_given_the_rules(tmp_path):
    config, states = tiny("mixed_td", **mixed(steps=512)), sampled_states(TEAMS, 40).before_roll()
    own = train(config, out=tmp_path / "run", network=PerPlayer)
    wanted = chances(own.network()(torch.tensor(states.observe("marbles")), TEAMS), states)
    assert load_player(own.folder, TEAMS, network=PerPlayer).values(states) == pytest.approx(wanted, abs=1e-5)
    path = export(own.folder, tmp_path / "own.onnx", TEAMS, network=PerPlayer)
    assert load_player(path).values(states) == pytest.approx(wanted, abs=1e-5)

    class NoTeams(PerPlayer):
        def forward(self, observations, rules):
            return super().forward(observations, rules.replace(teams=None))

    for network, message in (NoTeams, "teams=2"), (lambda _, size: nn.Linear(size, 2), "trained for many rules"):
        with pytest.raises(InputError, match=message):
            train(config, out=tmp_path / "refused", network=network)
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("mixed_td.vary={}", "vary must name an option"),
        ("mixed_td.vary=3", "should be a table"),
        ("mixed_td.vary.player=2", "Did you mean 'players'"),
        ("mixed_td.vary.players=2,7", "from 2 to 6"),
        ("mixed_td.vary.players={2=-1}", "greater than or equal to 0"),
        ("mixed_td.vary.players={2=0}", "above 0"),
        ("mixed_td.vary.shortcuts=yes,true", "twice"),
        ("mixed_td.vary.players=3,4", "Set rules.players"),
        ("mixed_td.vary.teams=none,3", "teams = 3 makes no game"),
        ("mixed_td.hidden=8,8", "4 or more widths in mixed_td.hidden"),
        ("mixed_td.rollout=4096 mixed_td.draws=64", "draws times games times rollout"),
        ("network=mlp", "fits one set of rules"),
        ("observation=values", "fits one set of rules"),
    ],
)
def test_bad_settings(setting, message):
    with pytest.raises(InputError, match=message):
        config_from({}, "a test", overrides_from(tiny("mixed_td", **mixed())) + overrides_from(setting.split()))


def test_a_board_that_is_not_kept_gives_a_warning():
    settings = {"algorithm": "mixed_td", "mixed_td": {"vary": {"players": [4, 3]}}}
    with pytest.warns(UserWarning, match="rules.arms is not kept"):
        config = config_from({**settings, "rules": {"arms": 4}}, "a test")
    with warnings.catch_warnings(action="error"):
        assert config_from(config.resolved(), "its own file").varied_rules == {"players": [3, 4]}
        assert not config_from({**settings, "rules": {"arms": 6}}, "a test").board_follows_players


def test_what_a_users_settings_say_to_vary_is_checked():
    def varying(returned):
        class Settings(TD.Settings):
            def varied_rules(self):
                return returned

        algorithm = type("Mine", (TD,), {"name": "mine", "Settings": Settings, "observation": "marbles"})
        return config_from({"algorithm": algorithm}, "a test").varied_rules

    assert json.dumps(varying({"players": np.array([4, 2, 4])})) == '{"players": [4, 2]}'
    for wrong in ({"players": 3}, {"star_exit": "any"}, [TWO], None):
        with pytest.raises(InputError, match="must return a dict of lists"):
            varying(wrong)
    with pytest.raises(InputError, match="from 2 to 6"):
        varying({"players": (4, 9)})


def test_lambda_falls_over_the_run(monkeypatch):
    traces, learner = set(), tiny_learner("mixed_td", **mixed(steps=1024, mixed_td__trace=1, mixed_td__final_trace=0.5))
    monkeypatch.setattr(mixed_td, "lambda_returns", lambda rolls, at: traces.add(at) or lambda_returns(rolls, at))
    learner.iterate(), learner.iterate()
    assert traces == {1, 0.75}


def test_settings_as_people_type_them():
    typed = ["mixed_td.vary.Players=2, 3", "mixed_td.vary.safe-stars={No=2, YES=0}", "mixed_td.optimizer=Adam"]
    config = load_config(find_config("champion-v2"), overrides_from([*typed, "mixed_td.vary.teams=None"]))
    vary = config.learning.vary
    assert (vary["players"], vary["safe_stars"], vary["teams"]) == ({2: 1, 3: 1}, {False: 2}, {None: 1})
    assert (len(vary["marbles"]), config.learning.optimizer) == (4, "adam")
    assert config_from(config.resolved(), "its own file") == config
    assert config_from({"algorithm": "td", "network": "pooled"}, "a test").learning.hidden == [64, 128, 32, 32]


def test_a_stored_pooled_checkpoint_plays_as_it_did_without_torch():
    code = """
import sys
from aggravation_env import Game, Rules, load_player
rules = Rules(teams=2, marbles=2, shortcuts=False)
game = Game.from_position(rules, [[3, 40], [0, 9], [20, 57], [1, 30]], 1, 2)
for path in sys.argv[1:]:
    print(load_player(path, rules).win_chances(game, before_roll=True)[0])
"""
    paths = DATA / "formats" / "pooled-2.safetensors", DATA / "formats" / "export-pooled-1.onnx"
    assert list(map(float, python(without("torch") + code, *paths).split())) == pytest.approx([0.789242] * 2, abs=1e-5)
    assert isinstance(load_player(paths[1]), PooledNetwork)


def test_soap_learns_from_correlated_inputs_where_adam_is_slow():
    def error_after(make):
        torch.manual_seed(0)
        mixing = torch.linalg.qr(torch.randn(24, 24))[0] * torch.logspace(0, -2, 24)
        wanted, layer = torch.randn(24, 6), nn.Linear(24, 6)
        optimizer = make(layer.parameters(), lr=0.03)
        for step in range(600):
            optimizer.param_groups[0]["lr"] = 0.03 * (1 - step / 600)
            inputs = torch.randn(64, 24) @ mixing.T
            optimizer.zero_grad()
            (layer(inputs) - inputs @ wanted).square().mean().backward()
            optimizer.step()
        return float((layer.weight.detach().T - wanted).square().mean())

    assert error_after(make_soap) < 0.25 * error_after(torch.optim.Adam)


def test_soap_keeps_its_steps_small_while_its_basis_turns():
    torch.manual_seed(0)
    weight, unused = nn.Parameter(torch.zeros(12, 12)), nn.Parameter(torch.ones(3))
    optimizer, sizes = make_soap([weight, unused], lr=1.0), []
    for step in range(400):
        before, scales = weight.detach().clone(), torch.logspace(0, -4, 12).roll(step // 40)
        weight.grad = torch.randn(12, 12) * scales * scales[:, None]
        optimizer.step()
        sizes.append(float((weight.detach() - before).square().mean().sqrt()))
    assert 0.1 < max(sizes) < 1
    assert unused.tolist() == [1, 1, 1]


def test_soap_makes_no_float64_on_a_device_that_may_have_none():
    """Apple's MPS has none, and cannot factor matrices. A tensor that claims to be elsewhere stands in for it."""

    class Elsewhere(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            assert function not in (torch.Tensor.double, torch.linalg.eigh, torch.linalg.qr)
            result = super().__torch_function__(function, types, args, kwargs)
            return result.as_subclass(torch.Tensor) if function is torch.Tensor.cpu else result

    here, there = (torch.zeros(3, 4, requires_grad=True) for _ in range(2))
    optimizer = make_soap([here, there])
    for gradient in torch.randn(9, 3, 4, generator=torch.Generator().manual_seed(0)):
        here.grad, there.grad = gradient, gradient.as_subclass(Elsewhere)
        optimizer.step()
    assert isinstance(optimizer.state[there]["rows_covariance"], Elsewhere)
    assert here.all() and torch.equal(here, there)
