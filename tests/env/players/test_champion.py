import pickle

import gymnasium
import numpy as np
import pytest

from aggravation_agents import evaluate
from aggravation_agents.config.reading import config_from, find_config, load_config
from aggravation_env import Game, GameBatch, InputError, Rules, make_player, player_names
from aggravation_env.formats.checkpoint import WEIGHTS, load_checkpoint
from naive_rules import NaiveRules
from support import TABLES, VARIANTS, first_legal, python, random_game, sampled_states

TWO = Rules(players=2)
TABLES_OF_V1 = [TWO, Rules(), Rules(players=6), Rules(teams=2)]


@pytest.mark.parametrize(
    ("rules", "floor"),
    [
        *zip(TABLES_OF_V1, (0.6, 0.32, 0.21, 0.6), strict=True),
        (Rules(players=2, arms=6), 0.6),
        (Rules(players=3), 0.41),
        (Rules(players=5, marbles=3, safe_stars=True), 0.21),
    ],
    ids=repr,
)
def test_the_champion_beats_expert(rules, floor):
    assert evaluate("champion", "expert", rules, games=2400, luck="race").adjusted_interval[0] > floor


@pytest.mark.parametrize("table", TABLES, ids=str)
def test_v2_does_not_fall_behind_expert_under_the_rules_that_it_seldom_met(table):
    house_rules = {"safe_stars": True, "star_exit": "home", "center_exit": "home", "unused_six_rolls_again": False}
    fewest = 1 + TABLES.index(table) % 2  # the tables take turns with the numbers of marbles
    for marbles, way in (fewest, house_rules), (fewest + 2, {"shortcuts": False}), (3 - fewest, {"shortcuts": False}):
        rules = Rules(**table, marbles=marbles, **way)
        result = evaluate("champion-v2", "expert", rules, games=120, luck="race")
        assert result.adjusted_interval[1] > result.equal_share - 0.02, rules


def test_v2_has_learned_the_game_without_shortcuts():
    rules = TWO.replace(shortcuts=False)
    assert evaluate("champion-v2", "champion-v1", rules, games=400, luck="race").adjusted_interval[0] > 0.52


def test_v2_plays_all_rules_and_is_the_champion_where_v1_was_not_trained():
    every = {Rules(**table, marbles=marbles, **way) for table in TABLES for marbles in (1, 2, 3, 4) for way in VARIANTS}
    assert len(every) == 1536
    assert all({"champion", "champion-v2"} <= set(player_names(rules)) for rules in every)
    for table in (Rules(**options) for options in TABLES):
        one_change = [way for way in VARIANTS if len(way.items() - VARIANTS[0].items()) == 1]
        ways = one_change if table in TABLES_OF_V1 else one_change[:1]
        for rules in table, table.replace(marbles=3), *(table.replace(**way) for way in ways):
            meant = make_player("champion-v1" if rules in TABLES_OF_V1 else "champion-v2", rules)
            states = sampled_states(rules, 4)
            assert ("champion-v1" in player_names(rules)) == (rules.replace(**VARIANTS[0]) in TABLES_OF_V1)
            assert np.array_equal(make_player("champion", rules).values(states), meant.values(states))


@pytest.mark.parametrize(("version", "files", "size"), [("v1", 4, 5_000_000), ("v2", 1, 8_000_000)])
def test_the_files_are_small_and_say_what_made_them(version, files, size):
    paths = list(WEIGHTS.glob(f"champion-{version}*"))
    assert len(paths) == files
    assert sum(path.stat().st_size for path in paths) < size
    for path in paths:
        checkpoint, config = load_checkpoint(path), load_config(find_config(path.stem.replace("-v1", "")))
        assert config_from(checkpoint.config, path).resolved() == config.resolved()
        assert checkpoint.steps >= config.steps


@pytest.mark.parametrize("name", ["champion", "champion-v2"])
def test_it_plays_in_every_environment_without_torch(name):
    code = """
import sys, gymnasium, aggravation_env
env = gymnasium.make_vec("Aggravation-v1", 8, players=2, opponents=sys.argv[1])
info, losses = env.reset(seed=0)[1], 0
for _ in range(200):
    _, rewards, _, _, info = env.step(info["action_mask"].argmax(1))
    losses += (rewards < 0).sum()
print(losses > 10, "torch" in sys.modules)
"""
    assert python(code, name).split() == ["True", "False"]


@pytest.mark.parametrize("name", ["champion", "champion-v2"])
def test_a_game_does_not_depend_on_its_batch(name):
    def play(size):
        env = gymnasium.make_vec("aggravation_env:Aggravation-v1", size, opponents=name)
        env.reset(seed=0)
        return [env.step(first_legal(env.action_masks()))[0][0] for _ in range(60)]

    assert np.array_equal(play(1), play(33))


@pytest.mark.parametrize("rules", [TWO, Rules(teams=2, unused_six_rolls_again=False)], ids=repr)
def test_search_is_expectimax_with_extra_rolls(rules):
    naive, shallow, deep = NaiveRules(rules), make_player("champion", rules), make_player("champion@2", rules)

    def value(marbles, player, depth):
        if depth == 0 or naive.winners(marbles):
            return np.array(shallow.win_chances(Game.from_position(rules, marbles, player, 1), before_roll=True))
        by_roll = []
        for roll in range(1, 7):
            moves = naive.moves(marbles, player, roll)
            to_roll = naive.next_player(player, roll, bool(moves))
            values = [value(after, to_roll, depth - 1) for after in list(moves.values()) or [marbles]]
            by_roll.append(max(values, key=lambda chances: chances[player]))
        return np.mean(by_roll, axis=0)

    games = [game.copy() for game in random_game(rules, 1)]
    for game in [*games[20::60], games[-1]]:
        assert deep.win_chances(game, before_roll=True) == pytest.approx(value(game.marbles, game.player, 2), abs=1e-5)


def test_names_depths_and_other_rules():
    batch = GameBatch(TWO, 200, 0)
    for _ in range(40):
        batch.step(batch.random_actions())
    players = [make_player(name, TWO) for name in ("champion", "Champion-v1")]
    actions = [player.act(batch.states) for player in [*players, pickle.loads(pickle.dumps(players[0]))]]
    assert np.array_equal(actions[0], actions[1])
    assert np.array_equal(actions[0], actions[2])
    assert make_player("champion", Rules(star_exit="home"), depth=1).name == "champion@1"
    with pytest.raises(InputError, match=r"no weights for Rules\(players=3\).*Use champion-v2"):
        make_player("champion-v1", Rules(players=3))
    with pytest.raises(ValueError, match="depth"):
        make_player("champion@9")


def test_results_say_when_the_champion_is_v2(cli):
    match = "evaluate", "expert", "--opponents", "champion@1", "--games", 2, "--players", 2
    assert "Under these rules it is champion-v2" in cli(*match, "--arms", 6).out
    assert "champion-v2" not in cli(*match).out


def test_its_values_are_the_default_luck_estimate():
    result = evaluate("expert", "careful", TWO, games=1000)
    assert result.luck == "champion"
    assert result.plain_games_per_game > 15
    assert evaluate("expert", "careful", TWO.replace(arms=6), games=10).luck == "race"
