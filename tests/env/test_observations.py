import itertools

import numpy as np
import pytest

from aggravation_env import OBSERVATION_NAMES, Game, Rules, aggravation_v0, observe
from aggravation_env.engine.tables import tables_for
from support import TABLES, random_game

TWO = Rules(players=2)


@pytest.mark.parametrize(("arms", "rolls"), [(4, 13.027), (6, 13.822)])
def test_rolls_that_a_lone_marble_needs(arms, rolls):
    assert tables_for(Rules(arms=arms))[0]["rolls_left"][0] == pytest.approx(rolls, abs=0.0005)


def test_holes_and_board_are_seen_from_the_mover():
    game = Game.from_position(TWO, [[0, 0, 6, 57], [0, 1, 12, 60]], player=1, roll=3)
    assert observe(game, "holes").tolist() == [0, 1, 12, 60, 0, 0, 6, 57, 3, 0, 0]
    board = observe(game, "board")
    ones = dict.fromkeys([1, 12, 60, 61 + 6, 61 + 57, 122 + 2, 128, 130], 1)
    assert {int(index): board[index] for index in board.nonzero()[0]} == {0: 0.25, 61: 0.5, **ones}


def test_move_features():
    # 26 to 29 hits the rival's marble on its Start, and stands where the next can start onto it.
    game = Game.from_position(TWO, [[0, 0, 26, 54], [0, 0, 0, 1]], player=0, roll=3)
    features = observe(game, "moves")[-20 * 16 :].reshape(20, 16)
    assert np.array_equal(features.any(axis=1), game.action_mask())
    hit, home = features[10], features[15]
    assert (hit[0], hit[4], hit[8], hit[11]) == (1, 0, 1, 0)
    assert hit[12] == pytest.approx(2 / 6)
    assert hit[9] > 0
    assert (home[2], home[4], home[8], home[12]) == (1, 1, 0, 0)
    assert home[5] == pytest.approx(2 / 3)


def test_a_finished_player_sees_through_its_partner():
    game = Game.from_position(Rules(teams=2), [[56, 57, 58, 59], [0, 0, 0, 3], [0, 0, 0, 9], [0] * 4], 0, 1)
    assert observe(game, "holes").tolist() == [0, 0, 0, 9, 0, 0, 0, 0, 56, 57, 58, 59, 0, 0, 0, 3, 1, 2, 0]
    assert {move.owner for move in game.legal_moves()} == {2}


def test_uneven_seats_can_be_told_apart():
    rules = Rules(players=4, arms=6)
    views = [observe(Game.from_position(rules, [[0] * 4] * 4, player, 1), "board").tobytes() for player in range(4)]
    assert views[0] == views[2] != views[1] == views[3]


@pytest.mark.parametrize("table", TABLES, ids=str)
@pytest.mark.parametrize("observation", OBSERVATION_NAMES)
def test_observations_stay_in_their_space(table, observation):
    space = aggravation_v0.env(**table, observation=observation).observation_space("player_0")["observation"]
    for game in itertools.islice(random_game(Rules(**table), 0), 0, None, 3):
        assert observe(game, observation) in space


def test_a_misspelt_observation():
    with pytest.raises(ValueError, match="Did you mean 'board'"):
        observe(Game(), "bord")
