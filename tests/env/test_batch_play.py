import gymnasium
import numpy as np
import pytest

from aggravation_env import PASS, Game, GameBatch, InputError, Rules, States, aggravation_v0
from support import first_legal, sampled_states

ID = "aggravation_env:Aggravation-v1"
SHORT = Rules(players=3, marbles=1)


@pytest.mark.parametrize(
    "options", [{}, {"shaping": 0.5, "discount": 0.9}, {"shaping": 1, "max_cycles": 6, "skip_forced": True}], ids=str
)
@pytest.mark.parametrize("rules", [SHORT, Rules(teams=2, marbles=1)], ids=repr)
def test_a_batch_gives_what_the_environment_gives(rules, options):
    batch, env = GameBatch(rules, 3, [5, 6, 7], threads=2, **options), aggravation_v0.env(rules=rules, **options)
    env.reset(seed=7)
    endings = []
    for _ in range(400):
        actions = first_legal(batch.action_masks())
        step = batch.play(actions)
        env.step(actions[2])
        assert step.rewards[2].tolist() == list(env.rewards.values())
        assert (step.terminated[2], step.truncated[2]) == (env.terminations["player_0"], env.truncations["player_0"])
        assert np.array_equal(step.states.observe(player=1)[2], env.observe("player_1")["observation"])
        ended = step.terminated | step.truncated
        assert step.states[~ended] == batch.states[~ended]
        if ended[2]:
            endings.append(step.truncated[2])
            env.reset()
    assert len(endings) > 3
    assert any(endings) == ("max_cycles" in options)


def discounted_return(rewards_by_move, discount):
    return sum(reward * discount**move for move, reward in enumerate(rewards_by_move))


def own_rewards(view, seed, **options):
    """Player 0's reward from each of its moves to its next, in one game of first legal moves."""
    if view == "gymnasium":
        env, rewards, over = gymnasium.make(ID, rules=SHORT, seat=0, **options), [], False
        info = env.reset(seed=seed)[1]
        while not over:
            _, reward, over, _, info = env.step(first_legal(info["action_mask"]))
            rewards.append(reward)
        return rewards
    batch, rewards, over = GameBatch(SHORT, 1, seed, **options), [0.0], False
    while not over:
        rewards += [0.0] if batch.player[0] == 0 else []
        step = batch.play(first_legal(batch.action_masks()))
        rewards[-1] += step.rewards[0, 0]
        over = step.terminated[0]
    # What comes before the first move is one move earlier.
    return [rewards[0] / options.get("discount", 1) + rewards[1], *rewards[2:]]


@pytest.mark.parametrize("view", ["gymnasium", "batch"])
def test_shaping_leaves_the_discounted_return_as_it_is(view):
    for seed in range(5):
        plain = discounted_return(own_rewards(view, seed), 0.8)
        shaped, undiscounted = (
            discounted_return(own_rewards(view, seed, shaping=2, **options), 0.8) for options in ({"discount": 0.8}, {})
        )
        assert shaped == pytest.approx(plain, abs=1e-5)
        assert undiscounted != pytest.approx(plain, abs=1e-3)


def test_a_batch_from_states_plays_as_their_games_do():
    states = sampled_states(SHORT, 20)
    states = States.concatenate([states[:10], states[10:].before_roll()])
    batch = GameBatch.from_states(states, seed=range(4, 24), skip_passes=False)
    games = [states.game(row, 4 + row) for row in range(20)]
    assert batch.states[:10] == states[:10]
    assert len(set(batch.roll[10:])) > 2
    for _ in range(3):
        going = [row for row, game in enumerate(games) if not game.winners]
        assert batch.states[going] == States.of(games)[going]
        masks = batch.action_masks()
        batch.step(np.where(masks.any(axis=1), first_legal(masks), PASS))
        for game in (games[row] for row in going):
            game.play(game.legal_moves()[0]) if game.legal_moves() else game.pass_roll()
    assert GameBatch.from_states(states).action_masks().any(axis=1).all()


def test_what_a_batch_cannot_begin_from():
    states = States.from_arrays(SHORT, [[[0], [0], [0]], [[84], [0], [0]]], 0)
    with pytest.raises(InputError, match="row 1 is a finished game"):
        GameBatch.from_states(states)
    for options, words in [({"discount": 2}, "discount"), ({"skip_forced": True, "skip_passes": False}, "not go")]:
        with pytest.raises(InputError, match=words):
            GameBatch.from_states(states[0], **options)


def test_environments_are_reset_to_states():
    states, env = sampled_states(SHORT, 6), gymnasium.make_vec(ID, 6, rules=SHORT)
    observations, info = env.reset(seed=0, options={"states": states})
    assert env.states == states
    assert np.array_equal(observations, states.observe())
    assert np.array_equal(info["seat"], states.player)
    some = np.arange(6) % 2 == 0
    env.reset(options={"states": states[::-1], "reset_mask": some})
    assert (env.states[some], env.states[~some]) == (states[::-1][some], states[~some])
    assert np.array_equal(env.action_masks(), env.states.action_masks())
    for single in (gymnasium.make(ID, rules=SHORT).unwrapped, aggravation_v0.env(rules=SHORT)):
        single.reset(seed=0, options={"states": states[4]})
        assert States.of(single.game) == states[4]
    for wrong, words in [(states[:2], "holds 2"), (States.of(Game()), "does not fit"), ([1], "must be States")]:
        with pytest.raises(InputError, match=words):
            env.reset(options={"states": wrong})


def test_a_game_from_states_that_ends_before_the_learner_moves_counts():
    rules = Rules(players=2)
    ending = States.from_arrays(rules, [[[0, 57, 58, 59], [55, 57, 58, 59]]], player=0)
    env, single = gymnasium.make_vec(ID, 2000, rules=rules), gymnasium.make(ID, rules=rules).unwrapped
    observations, info = env.reset(seed=0, options={"states": ending})
    assert not info["seat"].any()
    # The learner needs a 1 or a 6 to move. The opponent needs a 1 to win, and rolls again after a 6.
    chance = (4 / 6 * 1 / 5) / (1 - 4 / 6 * 4 / 5)
    assert np.mean(env.states.winner == 1) == pytest.approx(chance, abs=0.03)
    for row, seed in enumerate(env.np_random_seed[:20]):
        assert np.array_equal(single.reset(seed=seed, options={"states": ending})[0], observations[row])


def test_saved_games_go_on_exactly():
    def make(seed):
        env = gymnasium.make_vec(ID, 8, rules=SHORT, shaping=1.0)
        env.reset(seed=seed)
        return env, GameBatch(SHORT, 8, seed, skip_forced=True)

    def play(env, batch):
        steps = [(env.step(first_legal(env.action_masks())), batch.play(batch.random_actions())) for _ in range(40)]
        return [(ours[0].tolist(), ours[1].tolist(), theirs.states) for ours, theirs in steps]

    first, second = make(0), make(99)
    play(*first)
    for source, target in zip(first, second, strict=True):
        target.load_state_dict(source.state_dict())
    assert play(*first) == play(*second)


@pytest.mark.parametrize(
    "change", [{"seat": 9}, {"driver": 90}, {"phase": 3}, {"marbles": 200}, {"roll": 0}, {"player": 7}], ids=str
)
def test_damaged_saved_games_are_refused(change):
    env = gymnasium.make_vec(ID, 2, rules=SHORT)
    env.reset(seed=0)
    arrays, before = env.state_dict(), env.states
    for name, value in change.items():
        arrays[name][1] = value
    with pytest.raises(InputError):
        env.load_state_dict(arrays)
    assert env.states == before
    with pytest.raises(InputError, match="as many games"):
        GameBatch(SHORT, 3).load_state_dict(env.state_dict())
