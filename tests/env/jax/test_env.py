"""The habits of pgx, play against opponents, and JAX's transformations."""

import dataclasses
import os
import pickle
import sys

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pgx
import pgx.experimental
import pytest
from scipy import stats

from aggravation_env import PASS, InputError, Rules, States, load_player, make_player
from aggravation_env.jax import auto_reset, expert_action, make, random_action
from support import V1, many_decisions, python, same

SHORT = Rules(3, marbles=1)
TEAMS = Rules(teams=2, marbles=1)
KEY = jax.random.key(0)


def keys(count, seed=0):
    return jax.random.split(jax.random.key(seed), count)


def arrays(state):
    return jax.tree.map(np.asarray, jax.tree.leaves(state))


def row(state, index):
    return jax.tree.map(lambda array: array[index], state)


def at(env, marbles, player, roll):
    return row(env.from_states(States.from_arrays(env.rules, [marbles], player, roll)), 0)


@jax.tree_util.register_pytree_node_class
class AsPgx:
    """pgx's test also wants one of its own ids, a count of steps, a drawing, and no other public field."""

    env_id = "backgammon"

    def __init__(self, state, steps):
        self._state, self._step_count = state, steps

    def __getattr__(self, name):
        return getattr(self._state, name)

    def save_svg(self, _):
        pass

    def tree_flatten(self):
        return (self._state, self._step_count), None

    @classmethod
    def tree_unflatten(cls, _, parts):
        return cls(*parts)


@dataclasses.dataclass(frozen=True)
class AsPgxEnv:
    env: object
    id = AsPgx.env_id

    def init(self, key):
        return AsPgx(self.env.init(key), jnp.int32(0))

    def step(self, state, action, key):
        return AsPgx(self.env.step(state._state, action, key), state._step_count + 1)


@pytest.mark.parametrize("opponents", [None, "random"])
def test_pgxs_api_test(opponents, monkeypatch):
    # In pgx 2.6 its own choice of an action fails on a single game, in its own environments too.
    choose = jax.jit(lambda key, mask: jax.random.categorical(key, jnp.log(mask)))
    monkeypatch.setattr(sys.modules[pgx.api_test.__module__], "act_randomly", choose)
    env = make(Rules(2, marbles=2), opponents=opponents)
    pgx.api_test(AsPgxEnv(env), num=2)
    state = jax.eval_shape(env.init, KEY)
    sizes = state.observation.shape, state.legal_action_mask.shape, state.rewards.shape
    assert sizes == (env.observation_shape, (env.num_actions,), (env.num_players,))


def test_an_action_outside_the_mask_forfeits_and_the_game_then_stays_as_it_is():
    env = make(TEAMS)
    state, actions = at(env, [[3], [59], [0], [54]], 3, 2), np.array([0, 1, 4, 5, 6, PASS, -5, 2**31 - 1])
    step = jax.vmap(env.step, (0, 0, None))
    ended = step(row(jax.tree.map(lambda array: array[None], state), np.zeros(8, int)), actions, KEY)
    assert ended.terminated.all() and ended.legal_action_mask.all() and not (ended.roll.any() | ended.can_move.any())
    assert ended.rewards.tolist() == [[-1, 1, -1, 1], *[[1, -1, 1, -1]] * 7]
    assert (ended.marbles[1:] == state.marbles).all() and (ended.current_player == 3).all()
    unpaid = arrays(ended.replace(rewards=0 * ended.rewards))
    assert same(arrays(step(ended, actions, KEY)), unpaid)
    assert same(arrays(jax.vmap(env.after)(ended, actions)), unpaid)
    assert same(arrays(jax.vmap(env.with_roll, (0, None))(ended, 6)), arrays(ended))


def test_a_roll_that_cannot_be_used_is_passed_by_0_or_pass_and_a_wrong_die_is_none():
    env = make(SHORT)
    state = at(env, [[0], [9], [0]], 0, 3)
    after = jax.vmap(env.after, (None, 0))(state, np.array([0, PASS, 1]))
    assert after.current_player.tolist() == [1, 1, 0] and after.terminated.tolist() == [False, False, True]
    assert after.rewards[2].tolist() == [-1, 0.5, 0.5]
    rolled = jax.vmap(env.with_roll, (None, 0))(state, np.array([-3, 0, 1, 6, 7]))
    assert rolled.roll.tolist() == [0, 0, 1, 6, 0] and rolled.can_move.tolist() == [False, False, True, True, False]


@pytest.mark.parametrize("wrapper", [auto_reset, lambda env: pgx.experimental.auto_reset(env.step, env.init)])
def test_an_automatic_reset_pays_the_old_game_and_shows_a_new_one_that_can_be_searched(wrapper):
    env = make(SHORT)
    step = jax.jit(wrapper(env))
    new = step(at(env, [[5], [83], [0]], 1, 2), 0, KEY)
    assert new.terminated and new.rewards.tolist() == [-0.5, 1, -0.5]
    assert not new.marbles.any() and new.roll in (1, 6) and new.legal_action_mask.sum() == 1
    for following in (step(new, 0, KEY), env.after(new, 0)):
        assert following.marbles[new.current_player, 0] == 1 and not (following.terminated | following.rewards.any())


@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_a_game_that_a_wrapper_has_ended_stays_as_it_is_or_is_reset(flag):
    env = make(SHORT)
    state = at(env, [[5], [83], [0]], 1, 2).replace(**{flag: jnp.array(True)})
    kept, new = env.after(state, 0), pickle.loads(pickle.dumps(auto_reset(env)))(state, 0, KEY)
    assert same(*(np.array(one.marbles) for one in (kept, state))) and not new.marbles.any()
    for one in (kept, new):
        assert getattr(one, flag) and one.terminated != one.truncated and not one.rewards.any()


@pytest.mark.parametrize("opponents", [None, "expert"])
def test_no_games_at_all(opponents):
    env, none = make(SHORT, opponents=opponents), keys(0)
    found = jax.eval_shape(lambda: jax.vmap(auto_reset(env))(jax.vmap(env.init)(none), np.zeros(0, int), none))
    assert found.observation.shape == (0, *env.observation_shape)


def play(env, choose, games, steps):
    """The first states, and those after each step."""

    def step(state, key):
        choice, dice = jax.random.split(key, (2, games))
        state = jax.vmap(auto_reset(env))(state, jax.vmap(choose)(state, choice), dice)
        return state, state

    first = jax.vmap(env.init)(keys(games))
    return first, jax.jit(lambda state: jax.lax.scan(step, state, keys(steps, 1))[1])(first)


def first_episodes(seats, rewards, ended):
    """How each game's first episode went, as one number: its seat, whether it was won, and about how long it took."""
    length = np.argmax(ended, axis=0)
    assert np.any(ended, axis=0).all()
    return (
        20 * np.asarray(seats)
        + 10 * (np.asarray(rewards)[length, np.arange(len(length))] > 0)
        + np.log2(1 + length) // 1
    )


@pytest.mark.parametrize(
    ("rules", "opponents", "learner"), [(Rules(3, arms=4, marbles=1), "expert", "random"), (TEAMS, "random", "expert")]
)
def test_episodes_against_opponents_go_as_in_gymnasium(rules, opponents, learner):
    env, games, steps = make(rules, "holes", opponents), 3000, 120
    first, states = play(
        env, random_action if learner == "random" else lambda state, _: expert_action(state), games, steps
    )
    shown = env.to_states(states)
    assert np.array_equal(states.observation.reshape(len(shown), -1), shown.observe("holes", np.ravel(states.seat)))
    # Games that were won before the learner had moved are there too, and their first step pays.
    lost = (shown.winner >= 0).reshape(steps, games)
    assert np.array_equal(states.can_move, ~lost) and (states.current_player == states.seat)[~lost].all()
    assert lost.any() and states.terminated[1:][lost[:-1]].all()
    assert np.array_equal(states.rewards[..., 0] != 0, states.terminated)
    assert np.allclose(np.unique(states.rewards), [-1 / (rules.sides - 1), 0, 1])

    envs = gymnasium.make_vec(
        V1, games, rules=rules, opponents=opponents, observation="holes", autoreset_mode="same_step"
    )
    seats, player = envs.reset(seed=0)[1]["seat"], make_player(learner, rules, 0)
    played = [envs.play(player.act(envs.states)) for _ in range(steps)]
    theirs = first_episodes(seats, [step.rewards for step in played], [step.terminated for step in played])
    ours = first_episodes(first.seat, states.rewards[..., 0], states.terminated)
    counts = np.array([np.bincount(np.int64(found), minlength=100) for found in (ours, theirs)])
    assert stats.chi2_contingency(counts[:, counts.sum(axis=0) >= 10]).pvalue > 1e-3


def test_the_expert_as_an_opponent_makes_its_own_move():
    rules = Rules(2, marbles=2)
    env, expert = make(rules, "holes", "expert"), make_player("expert", rules)
    # The learner is always to move again: its front marble is safe at Home, and the other can use every die.
    before = States.from_arrays(rules, [[[30, 57], [6, 17]]] * 600, 0, 1)
    actions = np.full(600, rules.arms + 1)
    found = jax.vmap(env.step)(env.from_states(before), actions, keys(600))
    rolled = before[0].after(actions[:1]).with_every_roll()[:5]
    wanted = {tuple(holes) for holes in rolled.after(expert.act(rolled)).marbles[:, 1].tolist()}
    one_move = {tuple(holes) for holes in rolled.successors()[2].marbles[:, 1].tolist()}
    counts = dict(zip(*np.unique(np.array(found.marbles[:, 1]) @ [100, 1], return_counts=True), strict=True))
    assert {divmod(holes, 100) for holes, count in counts.items() if count > 40} == wanted < one_move


def test_a_game_depends_on_its_key_alone_however_it_is_batched():
    env = make(Rules(2, marbles=2), "holes", "random")

    def two_steps(key):
        state = env.init(key)
        return jax.lax.fori_loop(0, 2, lambda step, state: env.step(state, 0, jax.random.fold_in(key, step)), state)

    flat = jax.jit(jax.vmap(two_steps))(keys(300))
    nested = jax.jit(jax.vmap(jax.vmap(two_steps)))(jax.random.key_data(keys(300))[200:].reshape(20, 5, 2))
    assert env.to_states(nested) == env.to_states(flat)[200:] != env.to_states(flat)[:100]
    assert same(arrays(pickle.loads(pickle.dumps(jax.jit(two_steps)(keys(300)[299])))), arrays(row(flat, 299)))


def test_random_actions_are_those_of_the_mask_equally_often():
    state = at(make(), [[0, 6, 19, 60], [0] * 4, [0] * 4, [0] * 4], 0, 1)
    counts = np.bincount(jax.vmap(random_action, (None, 0))(state, keys(20_000)), minlength=20)
    assert np.array_equal(counts > 0, state.legal_action_mask) and stats.chisquare(counts[counts > 0]).pvalue > 1e-3


def test_it_works_under_a_gradient_on_two_devices_with_strict_settings_and_64_bits():
    code = """
import jax, jax.numpy as jnp
import aggravation_env

env = aggravation_env.jax.make(aggravation_env.Rules(2, marbles=1), opponents="expert")

def loss(weights, key):
    def step(state, key):
        scores = jnp.where(state.legal_action_mask, state.observation @ weights, -9.0)
        return aggravation_env.jax.auto_reset(env)(state, scores.argmax(), key), scores.max()

    return jax.lax.scan(step, env.init(key), jax.random.split(key, 3))[1].sum()

weights = jnp.ones((*env.observation_shape, env.num_actions), jnp.float32)
keys = jax.random.split(jax.random.key(0), (2, 3))
print(jax.pmap(jax.vmap(lambda key: jax.grad(loss)(weights, key).any()))(keys).all())
if hasattr(jax, "shard_map"):
    halves = jax.sharding.PartitionSpec("devices")
    sharded = {"mesh": jax.sharding.Mesh(jax.devices(), "devices"), "in_specs": halves, "out_specs": halves}
    for env in (env, aggravation_env.jax.make(env.rules)):
        jax.eval_shape(jax.shard_map(jax.vmap(lambda key: loss(weights, key)), **sharded), keys.ravel())
states = env.from_states(aggravation_env.GameBatch(env.rules, 2).states), jax.eval_shape(env.init, keys[0, 0])
print(sorted({array.dtype.name for array in jax.tree.leaves(states)}))
"""
    settings = {"JAX_ENABLE_X64": "1", "JAX_NUMPY_RANK_PROMOTION": "raise", "JAX_NUMPY_DTYPE_PROMOTION": "strict"}
    devices = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    assert python(code, env=os.environ | settings | devices) == "True\n['bool', 'float32', 'int32']\n"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda env, state: make("board"), "rules must be a Rules"),
        (lambda env, state: make(observation="moves"), '"board" or "holes"'),
        (lambda env, state: make(opponents="champion"), '"random", "expert" or None'),
        (lambda env, state: auto_reset(env.step), "the environment itself"),
        (lambda env, state: env.init(0), r"jax.random.key\(0\)"),
        (lambda env, state: env.init(keys(2)), "jax.vmap"),
        (lambda env, state: env.step(state, 0.0, KEY), "one integer, not 0.0"),
        (lambda env, state: env.step(state, np.zeros(1, int), KEY), "jax.vmap"),
        (lambda env, state: env.step(state, KEY, 0), "action must be"),
        (lambda env, state: expert_action(row(state, None)), "jax.vmap"),
        (lambda env, state: env.after(state.marbles, 0), "must be a State"),
        (lambda env, state: make(SHORT, safe_stars=True).after(state, 0), "this environment plays .*safe_stars"),
        (lambda env, state: make(shaping=0.1), "Unknown option of the game in JAX 'shaping'"),
        (lambda env, state: env.step(state, 0, None), "key must be a JAX key"),
        (lambda env, state: expert_action(env.to_states(state)), "env.from_states"),
        (lambda env, state: make(SHORT, opponents="random").after(state, 0), "to_states and from_states"),
        (lambda env, state: make().from_states(env.to_states(state)), "does not fit"),
    ],
)
def test_misuse_is_refused_with_the_fix(call, words):
    with pytest.raises(InputError, match=words):
        call(make(SHORT), at(make(SHORT), [[0], [9], [0]], 0, 3))


def test_a_jitted_policy_in_bfloat16_plays_as_in_float32():
    weights = jax.random.normal(KEY, (*make(SHORT).observation_shape, SHORT.num_actions))
    narrow = jax.jit(lambda observations: (observations @ weights).astype(jnp.bfloat16))
    policies, states = (narrow, lambda seen: narrow(seen).astype(jnp.float32)), many_decisions(SHORT)[:512]
    found = [load_player(policy, SHORT, observation="board", batch_size=256).act(states) for policy in policies]
    assert same(*found) and len(set(found[0])) > 2


def test_jax_is_imported_only_when_it_is_asked_for():
    code = "import sys, aggravation_agents, aggravation_env; from aggravation_env import *; print('jax' in sys.modules)"
    assert python(code) == "False\n"
    code = "import sys, aggravation_env as a\nsys.modules['jax'] = None\ntry: a.jax\nexcept ImportError as e: print(e)"
    assert "[jax] extra" in python(code)
