"""The game in JAX is the engine's. Set ALL_RULES=1 to compare them under all 1,536 sets of rules."""

import os
import random

import jax
import numba
import numpy as np
import pytest
from scipy import stats

from aggravation_env import PASS, Board, GameBatch, Rules, States, make_player
from aggravation_env.engine import scripted
from aggravation_env.engine.tables import tables_for
from aggravation_env.jax import auto_reset, expert_action, make
from aggravation_env.jax.moves import Positions, decision_weights, open_routes
from support import TABLES, VARIANTS

ALL_RULES = bool(os.environ.get("ALL_RULES"))
# Each table once. Among them are all numbers of marbles, and each value of each switch on both boards.
SOME = zip(TABLES, (4, 1, 4, 2, 3, 4, 2, 4, 4, 1, 2, 3), (2, 9, 0, 27, 16, 5, 10, 0, 3, 22, 19, 9), strict=True)
EVERY = [
    Rules(**table, **variant, marbles=marbles) for table in TABLES for marbles in (1, 2, 3, 4) for variant in VARIANTS
]
RULES = (
    EVERY if ALL_RULES else [Rules(**table, **VARIANTS[variant], marbles=marbles) for table, marbles, variant in SOME]
)


def crowded_positions(rules, count):
    """Marbles on and before the stars, in the center and at Home, and players that have finished."""
    board, chooser, found = Board(rules), random.Random(0), []
    home = range(board.home, board.center)
    likely = [0, 0, 1, *board.stars, *board.stars, *(star - 2 for star in board.stars), board.home - 2, *home]
    holes = [*likely * 4, *board.holes[:-1], *[board.center] * 12 * rules.shortcuts]
    while len(found) < count:
        marbles, taken, share_late = [], set(), chooser.choice([0, 0, 0.3, 0.9])
        for player in range(rules.players):
            marbles.append([])
            options = [*home, *[board.home - 1] * chooser.randrange(2)] if chooser.random() < share_late else holes
            while len(marbles[-1]) < rules.marbles:
                hole = chooser.choice(options)
                place = (player, hole) if board.place(player, hole) is None else board.place(player, hole)
                if hole == 0 or place not in taken:
                    taken.add(place)
                    marbles[-1].append(hole)
        at_home = np.isin(marbles, home).all(axis=1).reshape(-1, rules.sides).all(axis=0)
        found += [marbles] * int(at_home.sum() < (2 if len(found) % 5 == 0 else 1))
    return States.from_arrays(rules, found, np.arange(count) % rules.players)


def played_positions(rules, games, every, count):
    batch, expert, found = GameBatch(rules, games, 0, skip_passes=False), make_player("expert", rules), []
    for step in range(every * count):
        batch.step(expert.act(batch.states))
        found += [batch.states] * (step % every == 0)
    return States.concatenate(found).before_roll()


def exact_chances(states):
    """[position, player, die]: who is the next to have a move and with which die, from the engine's passes."""
    rules, players = states.rules, np.arange(states.rules.players)
    each = States.from_arrays(rules, states.marbles.repeat(len(players), 0), np.tile(players, len(states)))
    rolled = each.with_every_roll()
    usable, following = rolled.action_masks().any(axis=1), np.full(len(rolled), -1)
    following[~usable] = rolled[~usable].after(np.full((~usable).sum(), PASS)).player
    passes = (following.reshape(len(states), len(players), 6, 1) == players).mean(axis=2)
    turns = np.linalg.inv(np.eye(len(players)) - passes)[np.arange(len(states)), states.player]
    return turns[..., None] * usable.reshape(len(states), len(players), 6) / 6


def assert_same(state, states, observation):
    masks, over = states.action_masks().astype(bool), states.winner >= 0
    assert np.array_equal(state.marbles, states.marbles)
    assert np.array_equal(state.current_player, states.player) and np.array_equal(state.roll, states.roll)
    assert np.array_equal(state.terminated, over) and np.array_equal(state.can_move, masks.any(axis=1))
    masks[:, 0] |= ~masks.any(axis=1)
    assert np.array_equal(state.legal_action_mask, masks | over[:, None])
    assert np.array_equal(state.observation, states.observe(observation))


@numba.njit
def engines_score(tables, games, owner, source, target):
    return scripted.expert(tables[0], games[0], owner, source, target)


def assert_the_experts(actions, states):
    """Where two moves score the same, the engine's float64 rounding can choose either. That is the one exception."""
    actions, wanted = np.asarray(actions), np.maximum(make_player("expert", states.rules).act(states), 0)
    for row in np.flatnonzero(actions != wanted):
        moves = np.int64(states[[row, row]].moves([actions[row], wanted[row]])[:3]).T
        ours, best = (engines_score(tables_for(states.rules), states[row]._games, *move) for move in moves)
        assert 0 < best - ours < 1e-13, states[row]


def nearly_won(rules):
    """The side of player 0 wins with a 1. With three teams, random positions may hold no winning move."""
    board, marbles = Board(rules), np.zeros((1, rules.players, rules.marbles), int)
    marbles[0, :: rules.sides] = range(board.center - rules.marbles, board.center)
    marbles[0, 0, 0] = board.home - 1
    return States.from_arrays(rules, marbles, 0)


@pytest.mark.parametrize("rules", RULES, ids=repr)
def test_moves_results_observations_dice_and_the_expert_are_the_engines(rules):
    board, holes = make(rules, "board"), make(rules, "holes")
    before = States.concatenate([crowded_positions(rules, 400), played_positions(rules, 20, 30, 20), nearly_won(rules)])
    rolled = before.with_every_roll()
    parent, actions, children = rolled.successors()
    rows = np.resize(np.arange(len(parent)), 24_000)  # one size, for which every operation is compiled once
    assert len(parent) <= len(rows)
    parent, actions, children = parent[rows], actions[rows], children[rows]
    states, viewers, going_on = rolled[parent], rows % rules.players, before.winner < 0

    def everything(state, roll, action, viewer):
        decision = board.with_roll(state, roll)
        return decision, board.after(decision, action), holes.observe(decision, viewer), expert_action(decision)

    def chances(positions):
        return decision_weights(rules, positions, open_routes(rules, positions.marbles))

    if ALL_RULES and EVERY.index(rules) % len(VARIANTS) == 0:
        jax.clear_caches()  # other shapes begin here, and all of them together would take gigabytes
    with jax.disable_jit(ALL_RULES):  # single operations are compiled once for many sets of rules
        start = board.from_states(states.before_roll())
        decisions, after, seen, expert = jax.jit(jax.vmap(everything))(start, states.roll, actions, viewers)
        weights, usable = jax.jit(chances)(Positions(np.moveaxis(before.marbles, 0, -1), before.player, before.roll))

    assert board.to_states(decisions) == states
    assert_same(start, states.before_roll(), "board")
    assert_same(decisions, states, "board")
    assert_same(after, children, "board")
    assert np.array_equal(seen, states.observe("holes", viewers))
    assert np.array_equal(decisions.rewards, states.rewards().astype(np.float32))
    assert np.array_equal(after.rewards, (children.rewards() - states.rewards()).astype(np.float32))
    assert np.any(after.rewards) and not going_on.all()
    assert_the_experts(expert, states)

    dice = np.asarray(usable).T[going_on, :, None] >> np.arange(6) & 1
    shares = np.asarray(weights).T[going_on, :, None] * dice / np.maximum(dice.sum(axis=2, keepdims=True), 1)
    assert np.allclose(shares / shares.sum(axis=(1, 2), keepdims=True), exact_chances(before[going_on]), atol=1e-12)


def test_the_expert_breaks_ties_that_float32_would_break_otherwise():
    marbles = [[[0, 0, 6, 14], [1, 14, 48, 53]], [[1, 48, 53, 58], [0, 1, 6, 14]], [[1, 48, 53, 59], [0, 6, 14, 56]]]
    states = States.from_arrays(Rules(2), marbles, [1, 0, 0], 1)
    actions = jax.vmap(expert_action)(make(states.rules).from_states(states))
    assert actions.tolist() == make_player("expert", states.rules).act(states).tolist() == [15, 10, 10]


def assert_drawn_by(counts, chances):
    assert not counts[chances < 1e-12].any()
    possible = chances > 1e-12
    assert possible.sum() == 1 or stats.chisquare(counts[possible], counts.sum() * chances[possible]).pvalue > 1e-4


@pytest.mark.parametrize("rules", [Rules(3, safe_stars=True), Rules(teams=2, unused_six_rolls_again=False)], ids=repr)
def test_a_step_draws_the_next_player_and_die_as_the_engine_does(rules):
    env, draws = make(rules, "holes"), 20_000
    keys, step = jax.random.split(jax.random.key(0), draws), jax.jit(jax.vmap(auto_reset(env)))
    rolled = crowded_positions(rules, 200).with_every_roll()
    parent, actions, children = (rolled := rolled[rolled.winner < 0]).successors()
    rows = [*range(0, len(parent), len(parent) // 25), np.argmax(children.winner), np.argmax(actions == PASS)]
    unrolled = rolled[::300].before_roll()
    states, children = (States.concatenate([some, unrolled]) for some in (rolled[parent[rows]], children[rows]))
    actions = [*actions[rows], *[0] * len(unrolled)]
    openings = States.from_arrays(rules, np.zeros((rules.players, rules.players, 4), int), range(rules.players))
    for state, action, child in zip(states, actions, children, strict=True):
        found = step(env.from_states(state[[0] * draws]), np.full(draws, action), keys)
        assert_same(found.replace(terminated=np.zeros(draws, bool)), env.to_states(found), "holes")
        counts = np.bincount(6 * found.current_player + found.roll - 1, minlength=6 * rules.players)
        assert_drawn_by(counts, exact_chances(child if child.winner[0] < 0 else openings).mean(axis=0).ravel())
    assert (children.winner >= 0).any()
