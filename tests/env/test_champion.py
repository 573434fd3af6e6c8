import pickle

import gymnasium
import numpy as np
import pytest

from aggravation_agents import evaluate
from aggravation_agents.training.config_file import config_from, find_config, load_config
from aggravation_env import Game, GameBatch, Rules, make_player
from aggravation_env.common.checkpoint import load_checkpoint
from aggravation_env.players.champion import WEIGHTS
from naive_rules import NaiveRules
from support import first_legal, python, random_game

TWO = Rules(players=2)
FILES = sorted(WEIGHTS.glob("*.safetensors"))


@pytest.mark.parametrize(
    ("rules", "floor"), [(TWO, 0.6), (Rules(), 0.32), (Rules(players=6), 0.21), (Rules(teams=2), 0.6)], ids=repr
)
def test_the_champion_beats_expert(rules, floor):
    assert evaluate("champion", "expert", rules, games=2400, luck="race").adjusted_interval[0] > floor


def test_the_files_are_small_and_say_what_made_them():
    assert len(FILES) == 4
    assert sum(path.stat().st_size for path in FILES) < 5_000_000
    for path in FILES:
        checkpoint, config = load_checkpoint(path), load_config(find_config(path.stem.replace("-v1", "")))
        assert config_from(checkpoint.config, path) == config
        assert checkpoint.steps >= config.steps


def test_it_plays_in_every_environment_without_torch():
    code = """
import sys, gymnasium, aggravation_env
env = gymnasium.make_vec("Aggravation-v0", 8, players=2, opponents="champion")
info, losses = env.reset(seed=0)[1], 0
for _ in range(200):
    _, rewards, _, _, info = env.step(info["action_mask"].argmax(1))
    losses += (rewards < 0).sum()
print(losses > 10, "torch" in sys.modules)
"""
    assert python(code).split() == ["True", "False"]


def test_a_game_does_not_depend_on_its_batch():
    def play(size):
        env = gymnasium.make_vec("aggravation_env:Aggravation-v0", size, opponents="champion")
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
    with pytest.raises(ValueError, match="no weights for Rules\\(players=3\\)"):
        make_player("champion", Rules(players=3))
    with pytest.raises(ValueError, match="depth"):
        make_player("champion@9")


def test_its_values_are_the_default_luck_estimate():
    result = evaluate("expert", "careful", TWO, games=1000)
    assert result.luck == "champion"
    assert result.plain_games_per_game > 15
