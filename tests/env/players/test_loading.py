import collections
import pickle
import shutil

import gymnasium
import numpy as np
import pytest

from aggravation_agents import evaluate, tournament
from aggravation_env import (
    PASS,
    InputError,
    LoadedPlayer,
    Network,
    OpponentPool,
    PlayerError,
    PolicyPlayer,
    Rules,
    States,
    ValueNetwork,
    ValuePlayer,
    fill_seats,
    load_player,
    load_players,
    make_player,
    play_games,
    player_names,
)
from support import DATA, first_legal, sampled_states

TWO = Rules(players=2)
ONE = Rules(players=2, marbles=1)
POLICY = DATA / "formats" / "run-1"


class Delegate:
    """From Python 3.12 on, `isinstance(Delegate(player), Player)` is False."""

    def __init__(self, player):
        self.player = player

    def __getattr__(self, name):
        return getattr(vars(self)["player"], name)


class Chooses:
    def choose(self, game):
        return make_player("champion", game.rules).choose(game)


class Acts:
    def act(self, batch):
        return make_player("champion", batch.rules).act(batch)


class Values:
    def values(self, states):
        assert not states.roll.any()
        assert (states.winner < 0).all()
        return make_player("champion", states.rules).values(states).tolist()


class ActionValues:
    def action_values(self, states):
        return make_player("champion", states.rules).action_values(states)


def function(observations, masks):
    return first_legal(masks)


def against(opponent):
    env = gymnasium.make_vec("aggravation_env:Aggravation-v1", 4, rules=TWO, opponents=opponent)
    env.reset(seed=0)
    return np.array([env.step(first_legal(env.action_masks()))[0] for _ in range(40)])


@pytest.mark.parametrize("kind", [Chooses, Acts, Values, ActionValues])
def test_any_one_method_makes_a_player_everywhere(kind):
    states, champion, player = (
        sampled_states(TWO, 40).with_every_roll(),
        make_player("champion", TWO),
        load_player(kind(), TWO),
    )
    assert isinstance(player, LoadedPlayer)
    assert (player.name, isinstance(player, ValuePlayer)) == (kind.__name__, kind is Values)
    assert np.array_equal(player.act(states), champion.act(states))
    assert np.array_equal(against(kind()), against("champion"))
    ours, theirs = (evaluate("racer", opponent, TWO, 10, luck=None) for opponent in (kind(), champion))
    assert ours.mean_rolls == theirs.mean_rolls


@pytest.mark.parametrize("player", [function, POLICY, str(POLICY / "best.safetensors"), "race@1"], ids=range(4))
def test_environments_and_pools_take_functions_and_paths(player):
    assert np.array_equal(against(player), against(OpponentPool([player, "random"], [1, 0])))
    assert np.array_equal(against(player), against(pickle.loads(pickle.dumps(load_player(player, TWO)))))
    assert not np.array_equal(against(player), against("random"))


def test_values_bring_search_and_luck():
    states = sampled_states(TWO, 12)
    ours, champion = load_player(Values(), TWO, depth=1), make_player("champion@1", TWO)
    assert (ours.name, ours.depth, load_player(ours, depth=0).name) == ("Values@1", 1, "Values")
    assert np.array_equal(ours.action_values(states), champion.action_values(states), equal_nan=True)
    rates = [evaluate("racer", "expert", TWO, 10, luck=luck).adjusted_win_rate for luck in (Values(), "champion")]
    assert rates[0] == rates[1] != evaluate("racer", "expert", TWO, 10, luck="champion@1").adjusted_win_rate


def test_a_value_players_methods_agree():
    rules = Rules(teams=2)
    states, champion = sampled_states(rules, 50), make_player("champion", rules)
    values, actions = champion.action_values(states), champion.act(states)
    assert np.array_equal(np.isnan(values), states.action_masks() == 0)
    after = champion.values(states.after(actions))[np.arange(50), states.player % 2]
    assert np.array_equal(after, np.nanmax(values, axis=1))
    first = first_legal(states.action_masks())
    assert np.allclose(champion.regrets(states, first), after - values[np.arange(50), first])
    by_roll = champion.roll_values(states)
    assert np.array_equal(by_roll.mean(axis=1), load_player(champion, depth=1).values(states))
    assert np.allclose(
        champion.luck(states, 1), by_roll[np.arange(50), states.roll - 1, 1] - by_roll[:, :, 1].mean(1), atol=1e-6
    )
    assert np.allclose(make_player("race", rules).luck(states.with_every_roll(), 0).reshape(50, 6).sum(axis=1), 0)


@pytest.mark.parametrize("name", player_names(ONE))
def test_every_built_in_player_acts_as_it_chooses(name):
    states = sampled_states(ONE, 30).with_every_roll()
    chooser, games = make_player(name, ONE, seed=3), [states.game(row) for row in range(len(states))]
    expected = [chooser.choose(game).action if game.legal_moves() else PASS for game in games]
    assert make_player(name, ONE, seed=3).act(states).tolist() == expected
    assert PASS in expected
    with pytest.raises(InputError, match="row 0 is not cast"):
        chooser.act(states.before_roll())
    with pytest.raises(InputError, match="does not fit"):
        chooser.act(sampled_states(TWO, 1))


def test_an_object_moves_by_the_first_of_its_methods_or_by_the_one_that_is_named():
    class Several(Chooses, Values):
        def act(self, batch):
            return first_legal(batch.action_masks())

        def __call__(self, observations, masks):
            return 19 - first_legal(masks[:, ::-1])

    states = sampled_states(TWO, 40)
    champion, masks = make_player("champion", TWO).act(states), states.action_masks()
    assert np.array_equal(load_player(Several(), TWO).act(states), first_legal(masks))
    assert np.array_equal(load_player(Several(), TWO, method="forward").act(states), Several()(None, masks))
    for method in ("choose", "values"):
        assert np.array_equal(load_player(Several(), TWO, method=method).act(states), champion)
    assert np.array_equal(load_player(Several(), TWO, depth=1).act(states), make_player("champion@1", TWO).act(states))


def test_a_method_that_means_something_else_fails_with_the_fix():
    class Older(Chooses, dict):
        def act(self, observation):
            return observation @ np.ones(3)

    with pytest.raises(PlayerError, match="another of act, choose, name that with method="):
        against(Older())
    assert np.array_equal(against(load_player(Older(), TWO, method="choose")), against("champion"))


@pytest.mark.parametrize(
    ("player", "options", "words"),
    [
        ("perfect@3", {"rules": ONE}, "perfect cannot search"),
        ("champion@1", {"depth": 2}, "Give one of the two"),
        (POLICY, {"depth": 1}, "cannot search"),
        (Acts(), {"depth": 1}, "cannot search"),
        (OpponentPool(["champion"]), {"depth": 1}, "cannot search"),
        ("champion", {"depth": -1}, "depth"),
        ("expert", {"sample": True}, "sample"),
        ("champion", {"sample": True}, "sample"),
        (function, {"sample": True}, "sample"),
        (load_player(POLICY), {"sample": True}, "sample"),
        (load_player(function), {"observation": "board"}, "observation"),
        (POLICY, {"observation": "board"}, "observation"),
        (Values(), {"observation": "values"}, "observation"),
        (POLICY, {"trust_pickle": True}, "trust_pickle"),
        (Acts(), {"method": "choose"}, "method"),
        (Acts(), {"method": "predict"}, "Unknown method"),
        (POLICY, {"output": 0}, "output"),
        (Acts, {}, "Pass an instance"),
        ({}, {}, "neither a Player"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(player, options, words):
    with pytest.raises(InputError, match=words):
        load_player(player, **options)


def test_an_option_for_several_goes_to_those_that_it_fits(cli):
    players = load_players(["expert", POLICY, function], sample=True, observation="holes")
    assert [(p.sample, p.observation) for p in players] == [(False, None), (True, "moves"), (False, "holes")]
    for command in (["evaluate", "expert"], ["tournament", "expert"], ["play", "--opponents", "expert"]):
        assert cli(*command, "--sample").refused("--sample", "expert")
    assert cli("evaluate", "champion@1", "--depth", 2).refused("--depth 2")


def test_loading_again_changes_only_the_copy():
    champion = load_player("champion")
    assert load_player(champion) is champion
    assert (load_player(champion, depth=1, name="deep").settings["name"], champion.name) == ("deep", "champion")
    assert champion.depth == 0
    with pytest.raises(AttributeError, match="Only a ValuePlayer"):
        load_player("expert").values  # noqa: B018


@pytest.mark.parametrize("name", ["champion", "Expert", "race"])
def test_a_run_that_loses_to_a_built_in_name_is_pointed_to(cli, name):
    assert "Warning" not in cli("evaluate", name, "--opponents", "random", "--games", 2).err
    shutil.copytree(POLICY, name)
    for command in (["evaluate", name], ["tournament", name], ["evaluate", "racer", "--opponents", name]):
        assert (
            f"write ./{name}"
            in cli(*command, "--games", 2, "--players", 2, *["--luck", "none"] * (command[0] != "tournament")).err
        )
    assert load_player(f"./{name}").training_steps is not None


def test_a_pool_in_matches_draws_for_each_deal():
    pool = OpponentPool([OpponentPool(["expert", "racer"]), "random"], [1, 3])
    names = play_games(["furthest", pool], ONE, 4000, 0, rotations=2).names
    assert np.array_equal(names[::2], names[1::2, ::-1])
    counts = collections.Counter(names[::2, 1])
    assert np.allclose([counts[name] for name in ("expert", "racer", "random")], [250, 250, 1500], atol=60)
    weak, mixed, strong = (evaluate("furthest", other, TWO, 2000, luck=None) for other in ("random", pool, "expert"))
    assert weak.interval[0] > mixed.interval[1] > mixed.interval[0] > strong.interval[1]
    assert mixed.opponents == ("pool(pool(expert: 1, racer: 1): 1, random: 3)",)
    assert len(tournament([pool], ONE, 10).ratings) == 2
    with pytest.raises(InputError, match="whole game"):
        load_player(pool, ONE).act(sampled_states(ONE, 1))


def test_seats_are_filled_by_seat_or_by_team():
    def names(opponents, **options):
        return "".join(player.name[0] for player in fill_seats(opponents, Rules(players=6, teams=3), **options))

    assert names("racer") == "rrrrr"
    assert names("racer", partner="expert") == "rrerr"
    assert names(["racer", "hunter"], partner="expert") == "rherh"
    with pytest.raises(InputError, match="5 other seats"):
        names(["racer", "hunter"])


def test_a_watcher_sees_every_roll_in_order():
    seen = []
    played = play_games([Acts(), "random"], TWO, range(3, 123), 5, watch=seen.append)
    states = States.concatenate([rolls.states for rolls in seen])
    actions, game = (np.concatenate([getattr(rolls, name) for rolls in seen]) for name in ("actions", "game"))
    assert len(seen) > 1
    assert all(np.array_equal(rolls.moves, rolls.states.moves(rolls.actions)) for rolls in seen)
    assert not states._games["key"].any()
    for number in range(120):
        own = states[game == number]
        after = own.after(actions[game == number])
        assert after[:-1] == own[1:].before_roll()
        assert (own.player[0], after.winner[-1]) == (played.beginner[number], played.winner[number])
    assert np.array_equal(play_games([Acts(), "random"], TWO, 123, 5).winner[3:], played.winner)


def test_networks_of_ones_own():
    generator, states = np.random.default_rng(0), sampled_states(TWO, 30)

    def layers(inputs, outputs):
        return [
            (generator.normal(size=shape), generator.normal(size=shape[0])) for shape in [(9, inputs), (outputs, 9)]
        ]

    def forward(layers, inputs):
        return np.maximum(inputs @ layers[0][0].T + layers[0][1], 0) @ layers[1][0].T + layers[1][1]

    value, policy = layers(134, 2), layers(131, 20)
    odds = np.exp(forward(value, states.observe("values")))
    found = ValueNetwork(Network(value), TWO).values(states)[np.arange(30), states.player]
    assert np.allclose(found, odds[:, 0] / odds.sum(axis=1), atol=1e-4)
    best = np.where(states.action_masks(), forward(policy, states.observe("board")), -np.inf).argmax(axis=1)
    for logits in (Network(policy), lambda observations: forward(policy, observations)):
        assert np.array_equal(PolicyPlayer(logits, TWO, observation="board").act(states), best)
    with pytest.raises(InputError, match="wrong inputs"):
        PolicyPlayer(Network(policy), TWO)


@pytest.mark.parametrize(
    ("method", "answer", "words"),
    [
        ("values", lambda n: np.zeros(n), "shape"),
        ("values", lambda n: np.full((n, 2), np.nan), "not finite at States.from_arrays"),
        ("values", lambda n: None, "shape"),
        ("action_values", lambda n: np.full((n, 20), np.nan), "not finite for a legal action"),
        ("act", lambda n: np.full(n, PASS), "illegal action -1"),
        ("act", lambda n: np.zeros(n), "integer actions"),
    ],
)
def test_a_wrong_answer_is_the_players_error(method, answer, words):
    agent = type("Wrong", (), {method: lambda self, states: answer(len(states))})()
    with pytest.raises(PlayerError, match=f"Wrong .*{words}"):
        evaluate(agent, rules=TWO, games=4, luck=None)


@pytest.mark.parametrize("method", ["choose", "act", "values", "__call__"])
def test_running_out_of_memory_is_not_retried_or_blamed(method):
    calls = []

    def fail(self, *arguments):
        calls.append(1)
        raise MemoryError

    with pytest.raises(MemoryError):
        evaluate(type("Hungry", (), {method: fail})(), rules=TWO, games=50, luck=None)
    assert len(calls) == 1


def test_a_fault_of_the_batch_is_not_blamed_on_a_position():
    def small(observations, masks):
        if len(masks) > 20:
            raise RuntimeError("cannot allocate")
        return first_legal(masks)

    with pytest.raises(PlayerError, match="no single one is the cause") as failure:
        evaluate(small, rules=TWO, games=200, luck=None)
    assert "from_position" not in str(failure.value)


@pytest.mark.parametrize(("scale", "shift"), [(2, 0), (2, -1)])
def test_values_on_another_scale_are_refused(scale, shift):
    def values(states):
        return scale * make_player("champion", TWO).values(states) + shift

    states = sampled_states(TWO, 40)
    with pytest.raises(PlayerError, match="not a chance from 0 to 1"):
        ValuePlayer(values, TWO).values(states)
    assert np.array_equal(ValuePlayer(values, TWO, check_range=False).values(states), values(states))


@pytest.mark.parametrize("scale", [0.1, 50.0])
def test_a_luck_function_may_have_any_scale(scale):
    result = evaluate("expert", "racer", TWO, games=400, luck=lambda marbles, player: scale * marbles.sum(axis=2))
    assert result.adjusted_win_rate != result.win_rate
    assert result.interval[0] < result.adjusted_win_rate < result.interval[1]


def test_a_bare_function_of_states_is_pointed_to_value_player():
    with pytest.raises(PlayerError, match=r"pass ValuePlayer\(function, rules\)"):
        evaluate(Values().values, "expert", TWO, games=2)
    with pytest.raises(InputError, match=r"pass ValuePlayer\(function, rules\)"):
        evaluate("expert", "expert", TWO, games=2, luck=Values().values)


def test_a_weight_too_small_to_be_drawn_warns():
    with pytest.warns(UserWarning, match="may never be drawn"):
        OpponentPool(["expert", "random"], [1e4, 1])


@pytest.mark.parametrize("player", [Chooses(), make_player("champion", TWO)], ids=["choose", "all four"])
def test_a_player_may_delegate_through_getattr(player):
    states = sampled_states(TWO, 20)
    assert np.array_equal(load_player(Delegate(player), TWO).act(states), make_player("champion", TWO).act(states))
