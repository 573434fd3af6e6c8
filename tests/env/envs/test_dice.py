"""Which games a seed gives, and who can know their dice."""

import copy
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO

from aggravation_agents import make_sb3_env
from aggravation_env import Game, GameBatch, InputError, Rules, aggravation_v0, play_games
from support import TABLES, V1, FirstMove, first_legal, same

TWO = Rules(players=2)


def play_first(game):
    game.play(game.legal_moves()[0]) if game.legal_moves() else game.pass_roll()


def dice(game, count=24):
    """The rolls to come, if the first legal move is always played. Two games agree in them once in 6**24."""
    return tuple(play_first(game) or game.roll for _ in range(count))


def dice_of_batch(seed, size, **options):
    batch, rolls = GameBatch(TWO, size, seed, skip_passes=False, **options), []
    for _ in range(24):
        masks = batch.action_masks()
        batch.step(np.where(masks.any(axis=1), first_legal(masks), -1))
        rolls.append(batch.roll)
    return [tuple(row) for row in np.transpose(rolls).tolist()]


def keys_in_vector(seed, size):
    env = gymnasium.make_vec(V1, size, rules=TWO)
    env.reset(seed=seed)
    return env.state_dict()["key"].tolist()


def keys_in_sb3(seed, size):
    env = make_sb3_env(size, rules=TWO)
    MaskablePPO("MlpPolicy", env, n_steps=2, batch_size=2, seed=seed) if isinstance(seed, int) else env.seed(seed)
    env.reset()
    return env.native.state_dict()["key"].tolist()


def rolls_in_match(seed, size):
    seen = []
    play_games(FirstMove(), TWO, size, seed, watch=seen.append)
    rolls, game = np.concatenate([one.states.roll for one in seen]), np.concatenate([one.game for one in seen])
    return [tuple(rolls[game == number][1:25].tolist()) for number in range(size)]


VIEWS = [dice_of_batch, keys_in_vector, keys_in_sb3, rolls_in_match]


@pytest.mark.parametrize("games_of", VIEWS)
def test_no_two_seeds_share_a_game(games_of):
    assert len({game for seed in (0, 1, 2, 3, 4, 42) for game in games_of(seed, 8)}) == 6 * 8


@pytest.mark.parametrize("games_of", VIEWS)
def test_a_game_depends_on_its_number_and_a_list_is_taken_exactly(games_of):
    assert games_of(7, 9)[:4] == games_of(7, 4)
    singles = [games_of(seed, 1)[0] for seed in (9, 3, 4)]
    for given in ([9, 3, 4], (9, 3, 4), np.array([9, 3, 4])):
        assert games_of(given, 3) == singles
    assert games_of(range(3, 5), 2) == singles[1:]
    for bad, words in ([1, 2], "needs 3"), ([1, 2, -1], "whole number"), ([1, 2, 3.0], "whole number"):
        with pytest.raises(InputError, match=words):
            games_of(bad, 3)


@pytest.mark.parametrize("seed", [0, 2**63, 2**64 - 1, 2**200, np.uint64(7), np.array(7)])
def test_game_0_is_the_single_game_and_the_vector_tells_the_others_seeds(seed):
    env = gymnasium.make_vec(V1, 4, rules=TWO)
    env.reset(seed=seed)
    expected = [dice(Game(TWO, one)) for one in env.np_random_seed]
    assert expected[0] == dice(Game(TWO, seed))
    assert dice_of_batch(seed, 4) == dice_of_batch(seed, 4, threads=3) == rolls_in_match(seed, 4) == expected


def test_the_seeds_that_a_seed_is_spread_to_never_change():
    env = gymnasium.make_vec(V1, 3)
    env.reset(seed=0)
    assert env.np_random_seed == (0, 1892629157918886481, 8986407961832925347)


def test_the_vector_tells_the_seeds_in_use():
    env, single = gymnasium.make_vec(V1, 3), gymnasium.make(V1)
    seen, seen_alone = env.reset()[0], single.reset()[0]
    drawn = env.np_random_seed
    assert same(gymnasium.make_vec(V1, 3, "sync").reset(seed=drawn)[0], seen)
    assert same(gymnasium.make(V1).reset(seed=single.np_random_seed)[0], seen_alone)
    env.reset()
    env.reset(seed=[None, 5, 6], options={"reset_mask": np.array([True, True, False])})
    assert env.np_random_seed == (drawn[0], 5, drawn[2])
    env.load_state_dict(env.state_dict())
    assert env.np_random_seed == (-1, -1, -1)


@pytest.mark.parametrize("table", TABLES, ids=str)
def test_a_match_warns_unless_uneven_seats_are_shared_out(table):
    rules = Rules(**table, marbles=1)
    uneven, seated = (
        (rules.players, rules.arms) in [(3, 4), (4, 6), (5, 6)],
        ["expert", *["racer"] * (rules.players - 1)],
    )
    for players, rotations, warns in (seated, 1, uneven), (seated, rules.players, False), ("expert", 1, False):
        with warnings.catch_warnings(record=True, action="always") as caught:
            play_games(players, rules, 1, rotations=rotations)
        assert sum("unevenly spaced" in str(warning.message) for warning in caught) == warns


def begun(env, seed):
    env.reset(seed=seed)
    return env


def real_dice(seed):
    """From the first decision on."""
    game = Game(TWO, seed)
    while not game.legal_moves():
        game.pass_roll()
    return game.key(), dice(game)


def at_first_decision(seed):
    """Functions that each hand out the game of this seed."""
    key = real_dice(seed)[0]
    options = {"rules": TWO, "seat": key[-1] - 1}
    single, vector = begun(gymnasium.make(V1, **options), seed), begun(gymnasium.make_vec(V1, 2, **options), seed)
    aec, parallel = (begun(make(rules=TWO), seed) for make in (aggravation_v0.env, aggravation_v0.parallel_env))
    sb3, batch = make_sb3_env(2, seed=seed, **options), GameBatch(TWO, 2, seed)
    sb3.reset()
    copies = [lambda: single.unwrapped.game, lambda: vector.game(0), lambda: vector.call("game")[0]]
    return [*copies, lambda: sb3.get_attr("game")[0], lambda: batch.game(0)], [lambda: aec.game, lambda: parallel.game]


COPIES = [
    copy.copy,
    copy.deepcopy,
    lambda game: pickle.loads(pickle.dumps(game)),
    lambda game: copy.deepcopy([game])[0],
]


def test_no_copy_of_a_game_knows_its_dice_and_a_seed_repeats_them_all():
    def futures():
        snapshots, live = at_first_decision(3)
        games = [hand_out() for hand_out in snapshots for _ in range(2)]
        by_view = [games[index : index + 2] for index in range(0, len(games), 2)]
        by_view += [[make(hand_out()) for make in COPIES] for hand_out in snapshots + live]
        by_view += [[make(game) for make in COPIES] for game in (snapshots[0](), copy.deepcopy(live[0]()))]
        assert {game.key() for games in by_view for game in games} == {real_dice(3)[0]}
        return [[dice(game) for game in games] for games in by_view]

    found = futures()
    assert all(len({real_dice(3)[1], *one_view}) == 1 + len(one_view) for one_view in found)
    assert futures() == found


def test_a_copy_with_the_environments_own_seed_does_not_know_its_dice():
    position = {"marbles": [[0, 0, 6, 57], [0, 1, 12, 60]], "player": 0, "roll": 3}
    env = aggravation_v0.env(rules=TWO)
    env.reset(seed=3, options={"position": position})
    assert dice(env.game.copy(3)) == dice(env.game.copy(3)) != dice(Game.from_position(TWO, **position, seed=3))


def course_of(env):
    """The positions that a PettingZoo view goes through."""
    aec, keys = getattr(env, "_turns", env), []
    for _ in range(24):
        aec.step(first_legal(env.game.action_mask()))
        keys.append(env.game.key())
    return tuple(keys)


def test_looking_at_a_live_game_leaves_it_alone():
    env, twin = (begun(aggravation_v0.env(rules=TWO), 3) for _ in range(2))
    secret = GameBatch(TWO, 1, 3).state_dict()["key"].tobytes()
    assert secret in pickle.dumps(env) and secret not in pickle.dumps(env.game)
    for meddle in (lambda: play_first(env.game), env.game.pass_roll):
        with pytest.raises(InputError, match="live game"):
            meddle()
    assert course_of(copy.deepcopy(env)) == course_of(env) == course_of(twin)


@pytest.mark.parametrize("make", [aggravation_v0.env, aggravation_v0.parallel_env])
def test_a_copy_of_a_pettingzoo_view_keeps_its_game_and_then_plays_its_own(make):
    original, twin = begun(make(rules=TWO), 0), begun(make(rules=TWO), 0)
    envs = [original, copy.deepcopy(original), *(pickle.loads(pickle.dumps(original)) for _ in range(2))]
    assert len(set(map(course_of, envs))) == 1
    following = [course_of(begun(env, None)) for env in envs]
    assert len(set(following)) == 4 and following[0] == course_of(begun(twin, None))
    assert len({course_of(begun(begun(copy.deepcopy(env), 5), None)) for env in envs}) == 1
