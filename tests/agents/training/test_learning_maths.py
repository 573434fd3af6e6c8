"""The learning rules, against cases worked by hand and against the solved game.

`benchmarks/mutations.py` breaks the trainer on purpose, to show that these tests notice.
"""

import gc
import math
import weakref

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer

from aggravation_agents import load_player, solve, train
from aggravation_agents.training.algorithms.ppo import Buffer, Policy, Step, along_each_seat
from aggravation_agents.training.algorithms.td import Roll, lambda_returns
from aggravation_env import Board, GameBatch, Rules, Seating, States, exact_win_rate, make_player
from support import hits, sampled_states, tiny, tiny_learner

SOLVED = Rules(players=2, marbles=1)


def test_lambda_returns_by_hand():
    def roll(backed_up, reached, on_course):
        return Roll(None, np.array([[backed_up, 1 - backed_up]] * 2), np.array([[reached, 1 - reached]] * 2), on_course)

    rolls = [roll(0.5, 0.6, np.array([True, True])), roll(0.7, 0.4, np.array([True, False])), roll(0.8, 0, None)]
    # The last is 0.8. Before it, 0.7 + 0.5 * (0.8 - 0.4) = 0.9, and then 0.5 + 0.5 * (0.9 - 0.6) = 0.65.
    # In the second game the trace is cut after the second roll: 0.7, and 0.5 + 0.5 * (0.7 - 0.6) = 0.55.
    first_side = np.array([[0.65, 0.55], [0.9, 0.7], [0.8, 0.8]])
    assert lambda_returns(rolls, 0.5) == pytest.approx(np.stack([first_side, 1 - first_side], axis=2))


@pytest.mark.parametrize("threads", [1, 3])
def test_exact_values_are_their_own_targets(threads):
    """Whatever the dice and the exploration did, since both are taken out."""
    td = tiny_learner("td", rules=SOLVED, td__exploration=0.3, td__rollout=200, threads=threads).algorithm
    solution = solve(SOLVED)
    td.player = lambda: solution
    positions, returns = td.rollout()
    assert not positions.roll.any() and len(positions) == 200 * 32
    assert returns == pytest.approx(solution.values(positions), abs=1e-4)


def test_the_trace_is_cut_by_exploration_and_by_the_end_of_a_game():
    td, player = tiny_learner("td", td__exploration=0.5).algorithm, make_player("champion", Rules(2))
    batch, explored, ended = GameBatch(Rules(2), 256, seed=0, skip_passes=False), 0, 0
    for step in range(300):
        states, chance = batch.states, np.random.default_rng(step).random(256)
        found, roll = player.successor_values(states), td.roll(player, batch, chance)
        first, count = np.searchsorted(found.parent, np.arange(256)), np.bincount(found.parent)
        played = np.where(chance < 0.5, first + (2 * chance * count).astype(int), found.best)
        over = found.children[played].winner >= 0
        assert np.array_equal(batch.marbles[~over], found.children[played].marbles[~over])
        assert np.array_equal(roll.on_course, (played == found.best) & ~over)
        assert roll.reached == pytest.approx(found.values[played])
        explored, ended = explored + (played != found.best).sum(), ended + over.sum()
    assert explored > 1000 and ended > 50


def test_td_learns_the_exact_values_of_the_solved_game(tmp_path):
    run = train(tiny("td", rules=SOLVED, steps=150_000, td__hidden=[32], td__learning_rate=0.01), out=tmp_path)
    states, learnt = sampled_states(SOLVED, 2000), load_player(run.folder / "latest.safetensors")
    exact = solve(SOLVED).values(states)
    assert np.abs(learnt.values(states) - exact).mean() < 0.02 < np.abs(0.5 - exact).mean() / 5


def test_td_against_an_opponent_learns_the_value_of_the_best_reply(tmp_path):
    """In self-play both sides begin with one half. Against a player that takes its first move, both have far more."""

    def first_move(observations, masks):
        return masks.argmax(axis=1)

    learning = {"td__opponents": [first_move], "td__hidden": [32], "td__learning_rate": 0.01}
    run = train(tiny("td", rules=SOLVED, steps=120_000, **learning), out=tmp_path)
    reply, opening = load_player(run.folder / "latest.safetensors"), States.from_arrays(SOLVED, [[[0], [0]]], 0)
    rate = exact_win_rate(reply, first_move, SOLVED)
    assert rate > exact_win_rate("perfect", first_move, SOLVED) - 0.005 > 0.7
    assert reply.values(opening).mean() == pytest.approx(rate, abs=0.03)


@pytest.mark.parametrize("average_dice", [True, False])
def test_td_backs_up_the_opponents_own_moves_and_learns_only_its_own_side(average_dice):
    rules, changes = Rules(3), {"td__exploration": 1, "td__rollout": 150, "td__average_dice": average_dice}
    td = tiny_learner("td", rules=rules, td__opponents="furthest+hunter", **changes).algorithm
    (batch,), (seating,), player = td.batches, td.seatings, make_player("race", rules)
    positions, returns = td.rollout()
    assert (np.isfinite(returns).sum(axis=1) == 1).all() and len(positions) == len(returns)
    for step in range(40):
        states, seat = batch.states, seating.yours.argmax(axis=1)
        rolled, dice = (states.with_every_roll(), 6) if average_dice else (states, 1)
        movers = [player, make_player("furthest", rules), make_player("hunter", rules)]
        actions = np.choose((states.player - seat).repeat(dice) % 3, [mover.act(rolled) for mover in movers])
        roll, after = td.roll(player, batch, np.random.default_rng(step).random(32), seating), rolled.after(actions)
        assert roll.backed_up == pytest.approx(player.values(after).reshape(32, dice, 3).mean(axis=1), abs=1e-6)
        assert np.array_equal(roll.learns.argmax(axis=1), seat)
        assert roll.on_course[(states.player != seat) & (roll.reached.max(axis=1) < 1)].all()  # they never explore


def test_a_seats_advantages_by_hand():
    def step(mover, value, rewards, ended=False):
        own = [] if mover is None else [0]
        states = States.from_arrays(Rules(3, marbles=1), [[[0]] * 3], mover or 0)[own]
        return Step(
            states, np.array(own, int), None, None, np.array([value])[own], np.array([rewards]), np.array([ended])
        )

    steps = [
        step(0, 0.2, [0.1, 9, 0]),  # seat 1 has not moved yet, so nothing has earned that 9
        step(0, 0.4, [0, 0, 0]),  # after a six
        step(1, -0.2, [0.3, 0, 0]),
        step(None, 0, [-0.5, -0.5, 1], ended=True),  # an opponent wins
        step(1, 0.4, [0, 0.2, 0]),
        step(1, 0.8, [0, 0.7, 0]),
    ]
    advantages, earned, is_open = along_each_seat(steps, gamma=0.5, trace=0.5)
    # Seat 0's second move earns 0.3 - 0.5, and is 0.6 short of its value. Its first has 0.1 + 0.5 * 0.4 - 0.2, and a
    # quarter of that -0.6. In the next game seat 1 has 0.2 + 0.5 * 0.8 - 0.4, and its last move is open.
    assert advantages == pytest.approx([-0.05, -0.6, -0.3, 0.2, 0]) and is_open.tolist() == [False] * 4 + [True]
    assert earned == pytest.approx([0.1, -0.2, -0.5, 0.2, 0.7])


@pytest.mark.parametrize("opponents", ["learner", "learner+racer", {"learner": 1, "self": 1, "random": 1}], ids=str)
def test_each_move_of_each_seat_is_learned_from_once_with_its_games_result(opponents):
    """With no trace and no critic, a move's return is what its seat is paid up to its next move."""
    changes = {"ppo__gae_lambda": 0, "ppo__shaping": 0, "ppo__games": 8, "ppo__rollout": 5, "ppo__reward": hits}
    learner = tiny_learner(rules=Rules(3, marbles=1), ppo__opponents=opponents, **changes)
    games, steps, learnt = learner.algorithm.games, [], []
    take_step = games.step
    games.step = lambda: steps.append(take_step()) or steps[-1]._replace(values=0 * steps[-1].values)
    for _ in range(12):
        games.collect()
        learnt += zip(
            games.states.keys().tolist(), games.actions.tolist(), games.returns.round(4).tolist(), strict=True
        )
    expected = []
    for at, step in enumerate(steps):
        for row, (game, seat) in enumerate(zip(step.games, step.states.player, strict=True)):
            paid = 0
            for later, following in zip(steps[at:], [*steps[at + 1 :], None], strict=True):
                paid += later.rewards[game, seat]
                if later.ended[game] or (following and seat in following.states.player[following.games == game]):
                    expected.append((step.states.keys()[row], step.actions[row], float(np.float32(paid).round(4))))
                    break
    assert sorted(learnt) == sorted(expected)
    assert {-0.5, 1.0} <= {paid for *_, paid in learnt} and any(0 < paid < 0.5 for *_, paid in learnt)
    moves = sum(len(step.games) for step in steps)
    assert 12 * 40 <= moves <= 12 * 48 and (moves == 8 * len(steps)) == (opponents == "learner")


def test_shared_minibatches_find_the_chances_with_which_their_moves_were_played():
    learner = tiny_learner(ppo__opponents="learner", ppo__learning_rate=1e-12, ppo__final_learning_rate=0)
    for _ in range(2):
        metrics, games = learner.iterate().metrics, learner.algorithm.games
        assert metrics["kl"] < 1e-9 and metrics["entropy"] > 0.5
    batch = next(games.get())
    assert torch.allclose(batch.returns - batch.old_values, batch.advantages, atol=1e-6)
    assert torch.allclose(learner.network(batch.observations)[1], batch.old_values, atol=1e-5)


def test_one_policy_in_every_seat_learns_to_play(tmp_path):
    learning = {"ppo__opponents": "learner", "ppo__learning_rate": 0.01, "ppo__games": 128, "ppo__rollout": 8}
    run = train(tiny(steps=50_000, evaluation__games=400, rules__players=3, **learning), out=tmp_path)
    assert run.metrics[0]["high"] < 0.2 and run.metrics[-1]["low"] > 0.25


@pytest.mark.parametrize("opponents", ["racer", "learner"])
def test_ppo_learns_what_a_users_reward_pays_for(tmp_path, opponents):
    """It pays for what loses the game: leaving marbles in Base."""

    def staying(states, actions):
        return -1.0 * (states.moves(actions).source == 0)[:, None] * (states.player[:, None] == np.arange(2))

    states = sampled_states(Rules(2), 2000)
    states = states[(states.moves(states.action_masks().argmax(1)).source == 0) & (states.action_masks().sum(1) > 1)]
    config = tiny(steps=12_000, ppo__opponents=opponents, ppo__learning_rate=0.02, ppo__reward=staying)
    train(config, out=tmp_path)
    assert (load_player(tmp_path / "latest.safetensors").act(states) == 0).mean() < 0.05


class Fixed(torch.nn.Module):
    def __init__(self, logits):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.tensor(logits))

    def forward(self, observations):
        return self.logits.expand(len(observations), -1), observations[:, 0]


def test_the_policy_by_hand():
    policy = Policy(spaces.Box(0, 9, (1,)), spaces.Discrete(4), lambda _: 0, Fixed([50.0, 0.0, math.log(3), 50.0]))
    observations, masks = torch.full((40_000, 1), 7.0), np.tile([False, True, True, False], (40_000, 1))
    torch.manual_seed(0)
    actions, values, log_chances = policy(observations, action_masks=masks)
    assert np.bincount(actions, minlength=4) / 40_000 == pytest.approx([0, 0.25, 0.75, 0], abs=0.01)
    assert actions.unique().tolist() == [1, 2]
    assert torch.allclose(log_chances.exp(), torch.where(actions == 1, 0.25, 0.75))
    again, log_chances_again, entropy = policy.evaluate_actions(observations, actions, torch.tensor(masks))
    assert torch.equal(log_chances, log_chances_again) and (again == 7).all() and (values == 7).all()
    assert entropy[0].item() == pytest.approx(-0.25 * math.log(0.25) - 0.75 * math.log(0.75))


def test_the_buffer_gives_what_sb3s_own_does():
    sizes, generator = (3, spaces.Box(0, 99, (2,)), spaces.Discrete(4), "cpu"), np.random.default_rng(0)
    options = {"gamma": 0.9, "gae_lambda": 0.5, "n_envs": 2}
    ours = Buffer(*sizes, minibatches=lambda count: np.array_split(generator.permutation(count), 2), **options)
    for _ in range(2):  # its memory is used again
        buffers = ours, MaskableRolloutBuffer(*sizes, **options)
        ours.reset()
        for step in range(3):
            observations = np.array([[2 * step, 1], [2 * step + 1, 1]], np.float32)
            arrays = generator.integers(4, size=(2, 1)), generator.random(2), np.array([False, step == 2])
            tensors, masks = torch.tensor(generator.random((2, 2))), generator.random((2, 4)) < 0.5
            for buffer in buffers:
                buffer.add(observations, *arrays, *tensors, action_masks=masks)
        found = []
        for buffer in buffers:
            buffer.compute_returns_and_advantage(torch.ones(2), np.array([True, False]))
            columns = [torch.cat(column).reshape(6, -1).float() for column in zip(*buffer.get(3), strict=True)]
            found.append(sorted(torch.cat(columns, dim=1).tolist()))
        assert found[0] == found[1]


def test_advantages_follow_from_the_rewards_and_the_settings():
    learner = tiny_learner(
        ppo__gamma=0.9, ppo__gae_lambda=0.6, ppo__rollout=100, ppo__learning_rate=1e-12, ppo__final_learning_rate=0
    )
    update = learner.iterate()
    buffer = learner.algorithm.model.rollout_buffer
    going_on = 1 - buffer.episode_starts[1:]
    errors = buffer.rewards[:-1] + 0.9 * going_on * buffer.values[1:] - buffer.values[:-1]
    assert buffer.advantages[:-1] == pytest.approx(errors + 0.9 * 0.6 * going_on * buffer.advantages[1:], abs=1e-5)
    # The weights have not moved, so each minibatch must find the chances with which its actions were played.
    assert update.metrics["kl"] < 1e-9 and update.metrics["entropy"] > 0.5
    last_rewards = buffer.rewards[:-1][going_on == 0]
    assert 0 < len(last_rewards) <= len(update.won)
    assert (last_rewards > 0).tolist() == update.won[: len(last_rewards)]


def test_shaping_is_given_the_discount():
    def rewards(gamma):
        env = tiny_learner(ppo__gamma=gamma).algorithm.games.venv
        return sum(env.step(env.action_masks().argmax(axis=1))[1] for _ in range(10))

    assert not np.allclose(rewards(1), rewards(0.5), atol=1e-3)


@pytest.mark.parametrize(("algorithm", "epochs"), [("ppo", 2), ("td", 1)])
def test_the_learning_rate_falls_in_a_straight_line(algorithm, epochs):
    rates = {f"{algorithm}__learning_rate": 0.005, f"{algorithm}__final_learning_rate": 0.001}
    learner, used = tiny_learner(algorithm, **rates), []
    learner.algorithm.optimizer.register_step_pre_hook(lambda adam, *_: used.append(adam.param_groups[0]["lr"]))
    logged = [learner.iterate().metrics["learning_rate"] for _ in range(4)]
    assert logged == pytest.approx([0.005, 0.004, 0.003, 0.002])
    assert used == np.repeat(logged, 4 * epochs).tolist()


def test_the_loss_and_its_entropy_bonus_which_falls_to_zero():
    learner = tiny_learner(ppo__entropy=0.4, ppo__epochs=1, ppo__batch_size=1024)
    for weight in (0.4, 0.3, 0.2, 0.1):
        found = learner.iterate().metrics
        expected = found["policy_loss"] + 0.5 * found["value_loss"] - weight * found["entropy"]
        assert found["loss"] == pytest.approx(expected, abs=1e-5)


def test_minibatches_take_each_row_once_and_none_alone():
    for batch_size in (2, 3, 16):
        algorithm = tiny_learner("td", td__batch_size=batch_size).algorithm
        for count in range(2, 40):
            batches = algorithm.minibatches(count)
            assert sorted(np.concatenate(batches)) == list(range(count))
            assert all(2 <= len(batch) <= max(3, batch_size) for batch in batches)
    assert np.concatenate(batches).tolist() != list(range(count))


def test_the_pool_holds_the_latest_checkpoints(tmp_path, monkeypatch):
    from aggravation_agents.training.algorithms.ppo import PPO

    states, checkpoints, pools, update = sampled_states(Rules(2), 500), [], [], PPO.update

    def watched(ppo, done):
        pools.append([place.act(states).tolist() for place in ppo.opponents.players])
        return update(ppo, done)

    monkeypatch.setattr(PPO, "update", watched)
    config = tiny(ppo__opponents="self", ppo__pool_size=2, ppo__learning_rate=0.05, evaluation__checkpoints=4)
    train(config, out=tmp_path, callback=lambda progress: checkpoints.append(progress.player().act(states).tolist()))
    first, second, third, fourth, _ = checkpoints
    assert first != second != third != fourth
    assert pools == [[first, first], [first, second], [second, third], [third, fourth]]


@pytest.mark.parametrize(
    ("algorithm", "observation", "network"),
    [
        ("ppo", "moves", "move-scorer"),
        ("ppo", "board", "track"),
        ("ppo", "holes", "mlp"),
        ("td", "values", "mlp"),
        ("td", "board", "mlp"),
    ],
)
def test_a_checkpoint_plays_as_its_network_does(tmp_path, algorithm, observation, network):
    rules = Rules(3)
    learner, states = tiny_learner(algorithm, observation=observation, rules=rules), sampled_states(rules, 64)
    learner.iterate()
    learner.checkpoint().save(tmp_path / "model.safetensors")
    player, masks = load_player(tmp_path / "model.safetensors"), torch.tensor(states.action_masks()).bool()
    assert learner.config.network == network
    with torch.no_grad():
        if algorithm == "ppo":
            logits, _ = learner.network(torch.tensor(states.observe(observation)))
            assert np.array_equal(player.act(states), logits.masked_fill(~masks, -np.inf).argmax(1))
        else:
            expected = learner.network(torch.tensor(states.before_roll().observe(observation))).softmax(1).numpy()
            found = [
                np.roll(values, -mover) for values, mover in zip(player.values(states), states.player, strict=True)
            ]
            assert np.allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    "rules", [Rules(), Rules(5, marbles=3), Rules(3, arms=4, shortcuts=False), Rules(6, teams=2)], ids=repr
)
def test_the_track_network_sees_each_move_where_it_is(rules):
    network, states = tiny_learner(observation="board", rules=rules).network, sampled_states(rules, 500)
    observations, (parent, action, _) = torch.tensor(states.observe("board")), states.successors()
    moves, track = states[parent].moves(action), network._track(observations)[:, :, 7:-6].numpy()
    assert set(zip(parent, action, moves.source, moves.target, strict=True)) <= set(
        zip(*(column.numpy() for column in network._moves(observations)), strict=True)
    )
    partner = moves.aggravates % rules.sides == moves.owner % rules.sides
    assert np.array_equal(track[parent, 1, moves.target], np.where(moves.aggravates < 0, 0, np.where(partner, -1, 1)))
    assert (moves.aggravates >= 0).sum() > 10
    assert (track[parent, 0, moves.source] > 0).all() and track.shape[2] == len(Board(rules).holes)


def test_an_update_frees_the_observations_of_the_one_before_without_the_garbage_collector():
    learner = tiny_learner()
    learner.iterate()
    earlier = weakref.ref(learner.algorithm.games.observations)
    gc.disable()
    try:
        learner.iterate()
        learner.iterate()
        assert earlier() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("rules", [Rules(players=3, marbles=2), Rules(players=6, teams=3, marbles=2)], ids=repr)
def test_a_coalition_backs_up_its_victims_move_or_else_the_worst(rules):
    algorithm = tiny_learner("td", rules=rules, td__opponents="furthest", td__coalition=True).algorithm
    batch, values, victim = (
        GameBatch(rules, 8, 0, skip_passes=False),
        make_player("race", rules),
        make_player("furthest", rules),
    )
    seating = Seating(batch, algorithm.opponents)
    for _ in range(20):
        batch.step(batch.random_actions())
    for _ in range(25):
        states, theirs = batch.states, ~seating.yours
        assert (theirs.sum(axis=1) == rules.players // rules.sides).all()
        roll = algorithm.roll(values, batch, np.ones(8), seating)
        for game, side in enumerate(theirs.argmax(axis=1)):
            rolled = states[game].with_every_roll()
            parent, _, children = rolled.successors()
            worst = [values.values(children)[parent == die, side].min() for die in range(6)]
            own = values.values(rolled.after(victim.act(rolled)))[:, side]
            assert np.flatnonzero(roll.learns[game]).tolist() == [side]
            assert roll.backed_up[game, side] == pytest.approx(
                np.mean(own if theirs[game, states.player[game]] else worst)
            )
