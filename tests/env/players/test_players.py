import collections

import numpy as np
import pytest

from aggravation_agents import evaluate
from aggravation_env import SCRIPTED_PLAYERS, Game, IllegalMoveError, Rules, make_player

TWO = Rules(players=2)


@pytest.mark.parametrize(
    ("name", "marbles", "roll", "ends"),
    [
        ("furthest", [[0, 0, 3, 30], [0] * 4], 3, (30, 33)),
        ("racer", [[0, 0, 3, 30], [0] * 4], 3, (3, 6)),
        ("racer", [[0, 0, 0, 6], [0] * 4], 4, (6, 49)),
        ("hunter", [[0, 0, 3, 30], [0, 0, 0, 5]], 3, (30, 33)),
        ("racer", [[0, 0, 3, 54], [0, 0, 0, 23]], 3, (3, 6)),
        ("careful", [[0, 0, 22, 53], [0, 0, 0, 23]], 3, (53, 56)),
        ("expert", [[0, 0, 3, 22], [0, 0, 0, 53]], 3, (22, 25)),
    ],
)
def test_each_player_does_what_its_name_says(name, marbles, roll, ends):
    move = make_player(name, TWO).choose(Game.from_position(TWO, marbles, 0, roll))
    assert (move.source, move.target) == ends


@pytest.mark.parametrize("name", ["racer", "hunter", "careful", "expert"])
def test_a_winning_move_is_taken(name):
    rules = Rules(players=2, marbles=2)
    assert make_player(name, rules).choose(Game.from_position(rules, [[55, 58], [55, 59]], 0, 1)).target == 56


@pytest.mark.parametrize("name", ["hunter", "expert"])
def test_a_partner_is_spared(name):
    rules = Rules(teams=2)
    game = Game.from_position(rules, [[0, 0, 9, 17], [0] * 4, [0, 0, 0, 48], [0] * 4], 0, 3)
    assert [move.aggravates for move in game.legal_moves()] == [None, 2]
    assert make_player(name, rules).choose(game).aggravates is None


def test_random_is_uniform_and_seeded():
    game = Game.from_position(TWO, [[0, 0, 0, 6], [0] * 4], 0, 1)
    first, second = (
        [player.choose(game) for _ in range(2000)] for player in [make_player("random", TWO, 3) for _ in "ab"]
    )
    assert first == second
    assert np.allclose(list(collections.Counter(first).values()), [500] * 4, atol=70)


@pytest.mark.parametrize(("players", "floor"), [(2, 0.91), (4, 0.79)])
def test_expert_beats_random(players, floor):
    assert evaluate("expert", "random", Rules(players), games=20_000, luck=None).interval[0] > floor


@pytest.mark.parametrize("name", SCRIPTED_PLAYERS)
def test_a_player_refuses_other_rules_and_empty_choices(name):
    with pytest.raises(ValueError, match=r"players=2.*players=4"):
        make_player(name, TWO).choose(Game())
    with pytest.raises(IllegalMoveError, match="pass_roll"):
        make_player(name, TWO).choose(Game.from_position(TWO, [[0] * 4] * 2, 0, 3))
