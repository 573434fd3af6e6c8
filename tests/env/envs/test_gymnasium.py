import copy
import itertools
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import check_env

from aggravation_env import (
    PASS,
    Game,
    GameBatch,
    OpponentPool,
    PlayerError,
    Rules,
    aggravation_v0,
    make_player,
    observe,
)
from support import TABLES, V1, FirstMove, first_legal, random_legal, same


def episode(env, **reset):
    observation, info = env.reset(**reset)
    steps = [(observation, 0.0, False, False, info)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(first_legal(steps[-1][4]["action_mask"])))
    return steps


@pytest.mark.filterwarnings("ignore:An illegal action")
@pytest.mark.parametrize(
    "options",
    [{}, {"players": 2, "observation": "holes"}, {"teams": 2, "observation": "board", "mask_in_observation": True}],
    ids=str,
)
def test_gymnasiums_check(options):
    check_env(gymnasium.make(V1, **options).unwrapped, skip_render_check=bool(options))


def test_all_views_play_the_same_game():
    rules, seed = Rules(players=3), 11
    game, batch, aec = Game(rules, seed), GameBatch(rules, 1, seed), aggravation_v0.env(players=3)
    aec.reset(seed=seed)
    own = []
    while not game.winners:
        if not game.legal_moves():
            game.pass_roll()
            continue
        move = game.legal_moves()[0]
        assert np.array_equal(observe(game), batch.observe()[0])
        assert np.array_equal(observe(game), aec.last()[0]["observation"])
        own += [observe(game)] * (game.player == 1)
        game.play(move)
        aec.step(move.action)
        winner = batch.step([move.action])
    steps = episode(gymnasium.make(V1, players=3, seat=1, opponents=FirstMove()), seed=seed)
    assert np.array_equal([step[0] for step in steps[:-1]], own)
    assert game.winners == tuple(winner) == aec.game.winners == tuple(np.flatnonzero(steps[-1][4]["winners"]))
    aec.reset()
    assert np.array_equal(aec.last()[0]["observation"], batch.observe()[0])


def test_rewards_seats_and_winners():
    env = gymnasium.make(V1, marbles=1, shaping=0.5)
    endings = [
        (sum(step[1] for step in steps), steps[-1][4]) for steps in (episode(env, seed=seed) for seed in range(60))
    ]
    assert {info["seat"] for _, info in endings} == {0, 1, 2, 3}
    assert {info["is_success"] for _, info in endings} == {True, False}
    for total, info in endings:
        assert total == pytest.approx(1 if info["winners"][info["seat"]] else -1 / 3, abs=1e-6)


LOST = {"position": {"marbles": [[55], [0]], "player": 0, "roll": 1}}  # for the learner in seat 1


@pytest.mark.filterwarnings("error:An illegal action")
@pytest.mark.parametrize("action", [0, 3, PASS])
@pytest.mark.parametrize("illegal_action", ["forfeit", "raise", "random"])
def test_a_game_that_ends_before_the_learner_moves_is_an_episode_of_one_step(illegal_action, action):
    options = {"illegal_action": illegal_action, "render_mode": "ansi", "shaping": 0.5, "observation": "holes"}
    options |= {"players": 2, "marbles": 1, "seat": 1}
    single, vector, loaded = gymnasium.make(V1, **options), *(gymnasium.make_vec(V1, 1, **options) for _ in range(2))
    seen, info = single.reset(seed=0, options=LOST)
    assert (seen[:2].tolist(), info["action_mask"].tolist(), info["winners"].any()) == ([0, 56], [1, 0, 0, 0, 0], False)
    vector.reset(seed=0, options=LOST)
    loaded.load_state_dict(vector.state_dict())
    for env, played in (single, action), (vector, [action]), (loaded, [action]):
        last, reward, terminated, truncated, info = env.step(played)
        assert np.array_equal(np.ravel(last), seen)
        assert (reward, terminated, truncated, info["illegal_action"], info["is_success"]) == (-1, 1, 0, 0, 0)
        assert np.ravel(info["winners"]).tolist() == [True, False]
    assert vector.render() == (single.render(),)


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
@pytest.mark.parametrize("players", [2, 4])
def test_an_equal_player_wins_an_equal_share_of_short_games(players, mode):
    """Each row's first 40 games are counted, since a fixed number of steps would favour the short ones."""
    env = gymnasium.make_vec(V1, 1000, players=players, marbles=1, observation="holes", autoreset_mode=mode)
    games, wins, generator = np.zeros(1000), 0, np.random.default_rng(0)
    env.reset(seed=0)
    while games.min() < 40:
        _, rewards, ended, _, _ = env.step(random_legal(env.action_masks(), generator))
        wins += np.count_nonzero((rewards == 1) & (games < 40))
        games += ended
    assert wins / 40_000 == pytest.approx(1 / players, abs=0.0075)  # three standard errors


def test_the_learner_takes_the_seat_of_a_position():
    position = {"marbles": [[55], [54]], "player": 1, "roll": 2}
    steps = episode(gymnasium.make(V1, players=2, marbles=1), seed=0, options={"position": position})
    assert [(step[1], step[4]["seat"]) for step in steps] == [(0, 1), (1, 1)]


def test_opponents_sit_clockwise_and_a_pool_follows_its_weights():
    left, rare, common = FirstMove(), FirstMove(), FirstMove()
    env = gymnasium.make_vec(V1, 400, seat=2, opponents=[left, "random", OpponentPool([rare, common], [1, 3])])
    _, info = env.reset(seed=0)
    for _ in range(10):
        info = env.step(first_legal(info["action_mask"]))[4]
    assert [{game.player for game in player.seen} for player in (left, rare, common)] == [{3}, {1}, {1}]
    assert 2 < len(common.seen) / len(rare.seen) < 4.5


def test_a_player_cannot_see_the_dice_to_come():
    class Peeker:
        def __init__(self):
            self.guesses = []

        def choose(self, game):
            move = game.legal_moves()[0]
            game.play(move)
            self.guesses.append((game.marbles, game.player, game.roll))
            return move

    peeker = Peeker()
    env = gymnasium.make(V1, players=2, opponents=peeker, observation="holes", seat=0)
    right = []
    for seed in range(30):
        peeker.guesses.clear()
        seen = {tuple(step[0][:8]): step[0][8] for step in episode(env, seed=seed)}
        right += [
            seen.get((*marbles[0], *marbles[1])) == roll for marbles, player, roll in peeker.guesses if player == 0
        ]
    assert len(right) > 300
    assert np.mean(right) < 0.25


def test_a_failing_opponent_is_named_and_changes_nothing():
    class Broken(FirstMove):
        def choose(self, game):
            return None if sum(game.marbles[game.player]) > 20 else super().choose(game)

    env = gymnasium.make_vec(V1, 4, opponents=Broken())
    env.reset(seed=0)
    with pytest.raises(PlayerError, match=r"Broken chose None.*Game\.from_position"):
        while True:
            before = env.state_dict()
            env.step(first_legal(env.action_masks()))
    assert same(env.state_dict(), before)


@pytest.mark.parametrize("actions", [[0, 3], [0, -1], [0, 20], [0.0, 0.0], [True, False], None, [0], [[0], [0]]])
def test_bad_actions_leave_every_game_as_it_was(actions):
    env = gymnasium.make_vec(V1, 2, illegal_action="raise")
    env.reset(seed=[2**100, 3])
    before = env.state_dict()
    with pytest.raises(ValueError, match="Action"):
        env.step(actions)
    assert same(env.state_dict(), before)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"opponents": "exprt"}, "Did you mean 'expert'"),
        ({"opponents": ["random"]}, "3 other seats"),
        ({"opponents": make_player("expert", Rules(players=2))}, r"players=2.*players=4"),
        ({"opponents": 3}, "choose"),
        ({"seat": 4}, "seat"),
        ({"rules": {"playrs": 2}}, "Did you mean 'players'"),
        ({"discount": 1.5}, "discount must be from 0 to 1"),
        ({"shaping": float("nan")}, "shaping"),
        ({"oponents": "random"}, "Did you mean 'opponents'"),
        ({"num_envs": 10**9}, "num_envs"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words):
        gymnasium.make_vec(V1, **options)


@pytest.mark.parametrize("make", [lambda: gymnasium.make(V1, opponents="expert"), lambda: gymnasium.make_vec(V1, 3)])
def test_copies_keep_the_game_and_the_dice(make):
    def play(env):
        return [env.step(first_legal(env.unwrapped.action_masks()))[0] for _ in range(10)]

    env = make()
    env.reset(seed=0)
    play(env)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = play(env)
    assert all(np.array_equal(play(other), expected) for other in copies)


def test_gymnasiums_wrappers():
    env = wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(gymnasium.make(V1)))
    steps = episode(env, seed=0)
    assert (steps[-1][4]["episode"]["r"], steps[-1][4]["episode"]["l"]) == (steps[-1][1], len(steps) - 1)
    assert [step[3] for step in episode(wrappers.TimeLimit(gymnasium.make(V1), 3), seed=0)] == [False] * 3 + [True]
    vector = wrappers.vector.RecordEpisodeStatistics(gymnasium.make_vec(V1, 16, marbles=1))
    _, info = vector.reset(seed=0)
    for _ in range(60):
        info = vector.step(first_legal(info["action_mask"]))[4]
    assert set(np.round(vector.return_queue, 3)) == {1, -0.333}


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
def test_async_workers_play_the_native_games(context):
    native = gymnasium.make_vec(V1, 2, opponents="expert", threads=2)
    native.reset(seed=9)  # the parent has threads before it forks
    workers = gymnasium.make_vec(V1, 2, "async", {"context": context}, opponents="expert")
    workers.reset(seed=native.np_random_seed)
    for _ in range(120):
        actions = first_legal(native.action_masks())
        assert np.array_equal(workers.step(actions)[0], native.step(actions)[0])
    workers.close()


@pytest.mark.parametrize("table", TABLES, ids=str)
def test_fixing_a_seat_warns_where_the_seats_are_uneven(table):
    uneven = (table["players"], table.get("arms")) in [(3, 4), (4, 6), (5, 6)]
    for make, seat in itertools.product((gymnasium.make, gymnasium.make_vec), (None, 0)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            make(V1, seat=seat, observation="holes", **table)
        assert sum("unevenly spaced" in str(warning.message) for warning in caught) == (uneven and seat == 0)
