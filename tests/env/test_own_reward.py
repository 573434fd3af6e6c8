"""A user's reward function, against games that are played again roll by roll."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest

from aggravation_agents import make_sb3_env
from aggravation_env import PASS, Game, GameBatch, InputError, Rules, States, aggravation_v0, make_player, own_reward
from support import V1, first_legal, hits, same

TABLES = [Rules(players=3, marbles=2), Rules(players=4, teams=2, marbles=1)]


def every_roll(states, actions):
    """It pays every player another amount for every roll, so that a roll that is lost or counted twice shows."""
    amount = states.roll + states.marbles.sum(axis=(1, 2)) + 7 * states.player + actions
    return amount[:, None] * np.arange(1, states.rules.players + 1)


def paid_in_game(rules, seed, opponents=()):
    """Each player's return, if the `opponents` are experts and the others play their first legal move."""
    game, expert, total = Game(rules, seed), make_player("expert", rules), 0
    while not game.winners:
        moves = game.legal_moves()
        move = None if not moves else expert.choose(game) if game.player in opponents else moves[0]
        total += every_roll(States.of(game), np.array([move.action if move else PASS]))[0]
        game.play(move) if move else game.pass_roll()
    return total + States.of(game).rewards()[0]


@pytest.fixture(params=["long log", "short log"])
def any_log(request, monkeypatch):
    if request.param == "short log":
        monkeypatch.setattr(own_reward, "_LONGEST_LOG", 3)


@pytest.mark.parametrize("rules", TABLES, ids=repr)
@pytest.mark.parametrize("options", [{}, {"skip_forced": True, "shaping": 0.5}, {"skip_passes": False, "threads": 2}])
def test_a_batch_pays_for_every_roll_once(rules, options, any_log):
    batch, returns = GameBatch(rules, 6, range(6), reward=every_roll, **options), np.zeros((6, rules.players))
    playing = np.ones(6, bool)
    while playing.any():
        masks = batch.action_masks()
        step = batch.play(np.where(masks.any(axis=1), first_legal(masks), PASS))
        returns[playing] += step.rewards[playing]
        playing &= ~step.terminated
    assert returns == pytest.approx(np.array([paid_in_game(rules, seed) for seed in range(6)]))


def aec_returns(env):
    returns = dict.fromkeys(env.agents, 0.0)
    for agent in env.agent_iter():
        seen, reward, terminated, _, _ = env.last()
        returns[agent] += reward
        env.step(None if terminated else first_legal(seen["action_mask"]))
    return list(returns.values())


@pytest.mark.parametrize("rules", TABLES, ids=repr)
@pytest.mark.parametrize("skip_forced", [False, True])
def test_the_pettingzoo_views_pay_for_every_roll_once(rules, skip_forced, any_log):
    options = {"rules": rules, "reward": every_roll, "skip_forced": skip_forced}
    turns, parallel = aggravation_v0.env(**options), aggravation_v0.parallel_env(**options)
    for seed in range(3):
        turns.reset(seed)
        assert aec_returns(turns) == pytest.approx(paid_in_game(rules, seed))
        (seen, _), returns = parallel.reset(seed), 0
        while parallel.agents:
            seen, rewards, *_ = parallel.step({agent: first_legal(seen[agent]["action_mask"]) for agent in seen})
            returns += np.array(list(rewards.values()))
        assert returns == pytest.approx(paid_in_game(rules, seed))


def test_the_games_that_follow_in_a_batch_are_paid_for_from_their_first_roll():
    options = {"rules": TABLES[0], "reward": every_roll}
    batch, env = GameBatch(size=1, seed=5, **options), aggravation_v0.env(**options)
    for seed in (5, None, None, None):
        env.reset(seed)
        returns, over = 0, False
        while not over:
            step = batch.play(first_legal(batch.action_masks()))
            returns, over = returns + step.rewards[0], step.terminated[0]
        assert returns == pytest.approx(aec_returns(env))


class ExpertInPython:
    def act(self, states):
        return make_player("expert", states.rules).act(states)


def single_returns(seed, episodes, **options):
    env, found = gymnasium.make(V1, **options), []
    for episode in range(episodes):
        (_, info), total, terminated = env.reset(seed=None if episode else seed), 0, False
        while not terminated:
            _, reward, terminated, _, info = env.step(first_legal(info["action_mask"]))
            total += reward
        found.append((info["seat"], total))
    return found


@pytest.mark.parametrize("rules", TABLES, ids=repr)
@pytest.mark.parametrize("opponents", ["expert", ExpertInPython()], ids=["scripted", "python"])
def test_a_learner_is_paid_for_the_opponents_rolls_too(rules, opponents, any_log):
    for seed in range(4):
        ((seat, total),) = single_returns(
            seed, 1, rules=rules, opponents=opponents, reward=every_roll, skip_forced=True
        )
        assert total == pytest.approx(paid_in_game(rules, seed, set(range(rules.players)) - {seat})[seat])


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled", "sb3"])
def test_a_vector_pays_each_episode_what_a_single_environment_does(mode, any_log):
    options = {"rules": TABLES[1], "opponents": "expert", "reward": every_roll}
    if mode == "sb3":
        envs = make_sb3_env(4, seed=range(4), **options)
        envs.reset()
    else:
        envs = gymnasium.make_vec(V1, 4, autoreset_mode=mode, threads=2, **options)
        envs.reset(seed=range(4))
    totals, found = np.zeros(4), [[], [], [], []]
    while min(map(len, found)) < 3:
        _, rewards, ended, *_ = envs.step(first_legal(envs.action_masks()))
        totals += rewards
        for row in np.flatnonzero(ended):
            found[row].append(totals[row])
        totals[ended] = 0
        if mode == "disabled" and ended.any():
            envs.reset(options={"reset_mask": ended})
    for seed in range(4):
        assert found[seed][:3] == pytest.approx([total for _, total in single_returns(seed, 3, **options)])


def batch_of(reward, seed=0):
    return GameBatch(TABLES[1], 16, seed, reward=reward)


def vector_of(reward, seed=0):
    envs = gymnasium.make_vec(V1, 16, rules=TABLES[1], reward=reward, autoreset_mode="same_step")
    envs.reset(seed=seed)
    return envs


def rewards_of(games):
    actions = first_legal(games.action_masks())
    return games.play(actions).rewards if isinstance(games, GameBatch) else games.step(actions)[1]


@pytest.mark.parametrize("make", [batch_of, vector_of])
def test_saved_and_copied_games_keep_what_is_owed(make):
    games, other = make(every_roll), make(every_roll, seed=1)
    other.load_state_dict(saved := games.state_dict())
    assert saved["owed"].any()
    copies = [other, copy.deepcopy(games), pickle.loads(pickle.dumps(games, protocol=5))]
    for _ in range(3):
        rewards = rewards_of(games)
        assert all(np.array_equal(rewards_of(one), rewards) for one in copies)
    with pytest.raises(InputError, match="saved without this reward"):
        games.load_state_dict(make(None).state_dict())
    with pytest.raises(InputError, match="'owed'"):
        make(None).load_state_dict(saved)


FAULTS = {
    r"shape \(\d+, 4\) .* returned float64 \(\d+,\)": lambda paid: paid[:, 0] * 1.0,
    "returned None": lambda paid: None,
    r"NaN or infinity for States.from_arrays": lambda paid: paid * np.nan,
    "raised ZeroDivisionError": lambda paid: 1 / 0,
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_faulty_function_is_named_and_changes_no_game(words):
    def mine(states, actions):
        return FAULTS[words](every_roll(states, actions)) if is_broken else every_roll(states, actions)

    for make in (batch_of, vector_of):
        is_broken = False
        games, is_broken = make(mine), True
        with pytest.raises(InputError, match=f"The reward function mine .*{words}"):
            rewards_of(games)
        assert same(games.state_dict(), make(every_roll).state_dict())
    is_broken, env = False, aggravation_v0.env(rules=TABLES[1], reward=mine)
    env.reset(0)
    is_broken = True
    with pytest.raises(InputError, match=words):
        env.step(first_legal(env.last()[0]["action_mask"]))
    is_broken = False
    assert aec_returns(env) == pytest.approx(paid_in_game(TABLES[1], 0))


def test_the_function_is_asked_once_a_step_and_only_about_games_that_are_played():
    shown = []

    def watch(states, actions):
        shown.append(states)
        return hits(states, actions)

    start = batch_of(None).states
    batch = GameBatch.from_states(start, 0, reward=watch)
    assert not shown
    batch.step(batch.random_actions())
    assert len(shown) == 1 and set(start.keys()) <= set(shown[0].keys())
    assert not shown[0]._games["key"].any()  # it cannot learn the dice to come


def test_a_function_can_be_named_and_a_task_takes_none():
    env = gymnasium.make(V1, reward="support:hits")
    assert gymnasium.make(type(env.spec).from_json(env.spec.to_json())).unwrapped._games.options.reward is hits
    with pytest.raises(InputError, match="fixes reward=None"):
        gymnasium.make("AggravationDuel-v1", reward=hits)
    for wrong in ("hits", 1.0, "support:GRID"):
        with pytest.raises(InputError, match="reward must be a function"):
            GameBatch(reward=wrong)
