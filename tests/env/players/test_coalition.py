import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from aggravation_agents import benchmark, compare, evaluate, tournament
from aggravation_env import (
    Coalition,
    Game,
    GameBatch,
    InputError,
    OpponentPool,
    Rules,
    Seating,
    States,
    exact_win_rate,
    load_player,
    make_player,
    play_games,
)
from support import V1

THREE = Rules(players=3, marbles=2)


def naive_value(player, states, side, depth):
    """The chance of `side` before the roll, if it makes its best moves and all others its worst."""
    if not depth or states.winner[0] >= 0:
        return player.values(states)[0, side]
    pick = max if states.player[0] % states.rules.sides == side else min
    return np.mean([pick(naive_values(player, states.with_roll(die), side, depth - 1).values()) for die in range(1, 7)])


def naive_values(player, states, side, depth=0):
    _, actions, children = states.successors()
    return {action: naive_value(player, children[row], side, depth) for row, action in enumerate(actions)}


def check_moves(states, actions, seats, depth=0):
    rules, checked = states.rules, 0
    for row in np.flatnonzero(states.action_masks().sum(axis=1) > 1):
        side = seats[row] % rules.sides
        values = naive_values(make_player("race", rules), states[row], side, depth)
        pick = max if states.player[row] % rules.sides == side else min
        assert values[actions[row]] == pytest.approx(pick(values.values()), abs=1e-6)
        checked += np.ptp(list(values.values())) > 1e-4
    return checked


@pytest.mark.parametrize(
    ("rules", "depth"), [(THREE, 0), (THREE, 1), (Rules(players=6, teams=3, marbles=2), 0)], ids=str
)
def test_it_makes_the_move_that_is_worst_for_the_judged_side_and_helps_as_a_partner(rules, depth):
    checked, coalition = [], load_player(Coalition("race"), rules, depth=depth)

    def watch(rolls):
        rows = np.flatnonzero(rolls.states.player != rolls.seat)
        checked.append(check_moves(rolls.states[rows], rolls.actions[rows], rolls.seat[rows], depth))

    play_games(["expert", *[coalition] * (rules.players - 1)], rules, 6, 0, rotations=rules.players, watch=watch)
    assert sum(checked) > 20


def test_it_is_against_the_learner_of_a_seating():
    batch, checked = GameBatch(THREE, 16, seed=0), 0
    seating = Seating(batch, Coalition("race"))
    for _ in range(30):
        seats, actions = seating.yours.argmax(axis=1), seating.act()
        theirs = batch.player != seats
        checked += check_moves(batch.states[theirs], actions[theirs], seats[theirs])
        batch.step(np.where(theirs, actions, batch.random_actions()))
    assert checked > 20


def test_it_is_against_the_learner_of_an_environment_that_is_made_from_json():
    spec = gymnasium.make_vec(V1, 200, opponents=Coalition("champion"), autoreset_mode="SameStep").spec
    env, expert, won = gymnasium.make_vec(EnvSpec.from_json(spec.to_json())), make_player("expert"), []
    env.reset(seed=0)
    while len(won) < 400:
        _, rewards, ended, *_ = env.step(expert.act(env.unwrapped.states))
        won += list(rewards[ended] > 0)
    assert np.mean(won) < 0.08  # against the champion itself, 17%


def test_a_judged_coalition_wins_whenever_its_opponent_loses(cli):
    victim, coalition = (
        evaluate("expert", Coalition("race"), THREE, 600),
        evaluate(Coalition("race"), "expert", THREE, 600),
    )
    assert (coalition.player, coalition.opponents, coalition.equal_share) == (
        "coalition(race)",
        ("expert",),
        pytest.approx(2 / 3),
    )
    assert (coalition.wins, coalition.by_player) == (600 - victim.wins, victim.by_player)
    assert coalition.adjusted_interval == pytest.approx([1 - end for end in victim.adjusted_interval[::-1]])
    hits = [result.aggravations_given for result in (victim, coalition)]
    assert sum(hits) == pytest.approx(victim.aggravations_taken + coalition.aggravations_taken) and hits[0] < hits[1]
    command = "evaluate", "expert", "--coalition=race", "--players=3", "--marbles=2", "--games=600"
    assert cli(*command, "--json").json()["wins"] == victim.wins
    assert cli(*command, "--exact").refused("--coalition")


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda one: load_player(one).choose(Game(seed=0)), "whom it is against"),
        (lambda one: load_player(one).act(States.of(Game(seed=0))), "whom it is against"),
        (lambda one: play_games(one), "whom it is against"),
        (lambda one: evaluate(OpponentPool([one])), "whom it is against"),
        (lambda one: exact_win_rate("expert", one, Rules(players=2, marbles=1)), "whom it is against"),
        (lambda one: evaluate(one, ["expert", "racer", "expert"]), "single opponent"),
        (lambda one: evaluate(one, one), "whom it is against"),
        (lambda one: compare(one, "expert"), "cannot be set beside"),
        (lambda one: tournament(["expert", one]), "cannot be in a tournament"),
        (lambda one: benchmark("duel", one), "cannot be in the benchmark"),
        (lambda one: load_player(Coalition("expert")), "expert has no values"),
    ],
)
def test_it_is_refused_where_it_has_no_meaning(use, words):
    with pytest.raises(InputError, match=words):
        use(Coalition("race"))
