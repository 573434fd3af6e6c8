import collections
import copy
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from aggravation_env import Game, GameBatch, IllegalMoveError, Rules
from naive_rules import NaiveRules
from support import TABLES, VARIANTS, first_legal, random_game, random_legal

TWO = Rules(players=2)


def advance(game):
    moves = game.legal_moves()
    game.play(moves[0]) if moves else game.pass_roll()


def dice(game, count=30):
    return [(advance(game), game.roll)[1] for _ in range(count)]


@given(st.sampled_from(TABLES), st.sampled_from(VARIANTS[::5]), st.integers(0, 2**80))
def test_marbles_are_conserved_and_never_share_a_hole(table, variant, seed):
    rules = Rules(**table, **variant)
    naive = NaiveRules(rules)
    for game in itertools.islice(random_game(rules, seed), 50, 400, 25):
        assert [len(holes) for holes in game.marbles] == [4] * rules.players
        out = [(player, hole) for player, holes in enumerate(game.marbles) for hole in holes if hole]
        assert not any(a == b or naive.same_place(*a, *b) for a, b in itertools.combinations(out, 2))
        again = eval(repr(game))
        assert (again.marbles, again.legal_moves()) == (game.marbles, game.legal_moves())


@pytest.mark.parametrize(
    ("rules", "marbles", "player", "roll", "words"),
    [
        (TWO, [[0, 0, 0, 0]], 0, 1, "2 lists"),
        (TWO, [[0, 0, 0], [0, 0, 0, 0]], 0, 1, "4 holes"),
        (TWO, None, 0, 1, "2 lists"),
        (TWO, [[0, 0, 0, 61], [0] * 4], 0, 1, "from 0 to 60"),
        (TWO, [[0, 0, 0, 1.5], [0] * 4], 0, 1, "whole number"),
        (TWO, [[0, 0, 57, 57], [0] * 4], 0, 1, "two marbles on hole 57"),
        (TWO, [[0, 0, 0, 1], [0, 0, 0, 29]], 0, 1, "same place"),
        (TWO, [[0, 0, 0, 60], [0, 0, 0, 60]], 0, 1, "same place"),
        (TWO, [[56, 57, 58, 59]] * 2, 0, 1, "game ends"),
        (Rules(players=2, shortcuts=False), [[0, 0, 0, 60], [0] * 4], 0, 1, "shortcuts"),
        (TWO, [[0] * 4] * 2, 2, 1, "player"),
        (TWO, [[0] * 4] * 2, 0, 7, "roll"),
    ],
)
def test_an_impossible_position_is_refused(rules, marbles, player, roll, words):
    with pytest.raises(ValueError, match=words):
        Game.from_position(rules, marbles, player, roll)


def test_illegal_calls_change_nothing():
    game = Game.from_position(TWO, [[9, 0, 0, 0], [0] * 4], 0, 6, seed=0)
    before, move = pickle.dumps(game), game.legal_moves()[0]
    for wrong in (move._replace(target=2), move._replace(action=99), move._replace(aggravates=1), 0, None):
        with pytest.raises(IllegalMoveError, match="0 to 1, 9 to 15"):
            game.play(wrong)
    with pytest.raises(IllegalMoveError):
        game.pass_roll()
    assert pickle.dumps(game) == before


def test_a_move_from_an_earlier_roll_is_refused():
    game = Game.from_position(TWO, [[0, 0, 0, 9], [0] * 4], 0, 6, seed=0)
    move = game.legal_moves()[1]
    game.play(move)
    with pytest.raises(IllegalMoveError):
        game.play(move)


def test_a_finished_game_takes_nothing():
    game = Game.from_position(TWO, [[0] * 4, [56, 57, 58, 59]], 0, 1)
    assert (game.winners, game.legal_moves()) == ((1,), [])
    with pytest.raises(IllegalMoveError, match="over"):
        game.pass_roll()


def test_copy_has_fresh_dice_and_deepcopy_keeps_them():
    game = Game(seed=3)
    dice(game)
    fresh, same, other, kept, pickled = (
        game.copy(),
        game.copy(1),
        game.copy(1),
        copy.deepcopy(game),
        pickle.dumps(game),
    )
    assert repr(fresh) == repr(game)
    assert dice(game) == dice(kept) == dice(pickle.loads(pickled)) != dice(fresh)
    assert dice(same) == dice(other)


def test_the_dice_are_fair_and_independent():
    rolls = np.array([game.roll for seed in range(150) for game in random_game(Rules(), seed)]) - 1
    assert stats.chisquare(np.bincount(rolls)).pvalue > 0.001
    assert stats.chisquare(np.bincount(6 * rolls[:-1:2] + rolls[1::2])).pvalue > 0.001
    openings = collections.Counter((game.player, game.roll) for game in (Game(Rules(5), seed) for seed in range(6000)))
    assert len(openings) == 30
    assert stats.chisquare(list(openings.values())).pvalue > 0.001


def test_a_seats_dice_do_not_depend_on_the_play():
    def own_dice(rules):
        return [game.roll for game in random_game(rules, 5) if game.player == 1][:30]

    assert own_dice(TWO) == own_dice(Rules(players=2, shortcuts=False, unused_six_rolls_again=False))


def test_threads_do_not_change_a_batch():
    def play(threads):
        batch, generator = (
            GameBatch(Rules(marbles=2), 101, 0, skip_forced=True, threads=threads),
            np.random.default_rng(0),
        )
        winners = [batch.step(random_legal(batch.action_masks(), generator)) for _ in range(200)]
        return np.array(winners), batch.observe("board")

    (winners, boards), (threaded_winners, threaded_boards) = play(1), play(3)
    assert set(winners.ravel()) == {-1, 0, 1, 2, 3}
    assert np.array_equal(winners, threaded_winners)
    assert np.array_equal(boards, threaded_boards)


@pytest.mark.parametrize(
    "actions",
    [
        [0, 0, -1],
        [0, 0, 20],
        [0, 0, 2**70],
        [0, 0, 19],
        [0.0] * 3,
        [0, 0, False],
        [None] * 3,
        [0, 0],
        [[0]] * 3,
        0,
        [0, [0], 0],
    ],
)
def test_bad_actions_leave_a_batch_as_it_was(actions):
    batch = GameBatch(TWO, 3, 0)
    before = pickle.dumps(batch)
    with pytest.raises(ValueError, match="Action"):
        batch.step(actions)
    assert pickle.dumps(batch) == before
    batch.step(first_legal(batch.action_masks()).astype(np.uint8))
    assert batch.marbles.sum() == 3


def test_large_observations_are_never_overwritten_while_any_part_is_held():
    batch, held, addresses = GameBatch(size=5000, seed=0), [], set()
    for step in range(12):
        observations = batch.observe("board")
        addresses.add(observations.ctypes.data)
        if step < 3:
            part = [observations, observations[7][10:], memoryview(observations)][step]
            held.append((part, np.array(part)))
        batch.step(batch.random_actions())
    assert all(np.array_equal(part, kept) for part, kept in held)
    assert len(addresses) == 3 + 2  # memory that nothing holds is used again
    assert observations.flags.carray
    assert np.array_equal(pickle.loads(pickle.dumps(batch)).observe("board"), batch.states.observe("board"))


def test_too_large_a_batch_is_refused():
    with pytest.raises(ValueError, match="10,000,000"):
        GameBatch(size=10**12)
