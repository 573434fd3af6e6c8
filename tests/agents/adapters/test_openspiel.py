"""OpenSpiel's own tests and algorithms on our game: checks by code that is not ours."""

import pickle

import numpy as np
import pyspiel
import pytest
from open_spiel.python import observation
from open_spiel.python.algorithms import mcts, minimax

from aggravation_agents import evaluate, register_openspiel
from aggravation_env import InputError, Rules, States, load_player, observation_layout, solve
from support import random_game, sampled_states

SOLVED, TWO = Rules(players=2, marbles=1), Rules(players=2)


def load(parameters):
    register_openspiel()
    return pyspiel.load_game(f"python_aggravation({parameters})")


@pytest.mark.parametrize(
    "parameters",
    ["players=2", "players=3,arms=4,marbles=1,safe_stars=true", "players=6,teams=3,marbles=1,observation=holes"],
)
def test_the_random_simulation_test(parameters):
    pyspiel.random_sim_test(load(parameters), num_sims=2, serialize=True, verbose=False)


def test_it_plays_our_game():
    rules, game = Rules(teams=2, marbles=2, star_exit="home"), load("teams=2,marbles=2,star_exit=home")
    state, seen, passes = game.new_initial_state(), observation.make_observation(game), 0
    assert state.chance_outcomes() == [(player, 0.25) for player in range(4)]
    for ours in random_game(rules, 3):
        if not state.history():
            state.apply_action(ours.player)
        else:  # the move that led here
            found = [one for one in state.legal_actions() if state.child(one).states == States.of(ours).before_roll()]
            passes += found == [rules.num_actions]
            state.apply_action(found[0])
        assert state.chance_outcomes() == [(face, 1 / 6) for face in range(6)]
        state.apply_action(ours.roll - 1)
        assert state.current_player() == ours.player
        assert state.legal_actions() == ([move.action for move in ours.legal_moves()] or [rules.num_actions])
        seen.set_from(state, ours.player)
        assert np.array_equal(seen.tensor, States.of(ours).observe()[0])
    last = next(child for child in map(state.child, state.legal_actions()) if child.is_terminal())
    assert last.returns() == [1 if player in ours.winners else -1 for player in range(4)]
    assert seen.dict.keys() == observation_layout(rules).keys()
    assert passes > 10


@pytest.mark.parametrize(("name", "rules", "depth"), [("champion", TWO, 2), ("race", TWO, 1)])
def test_expectiminimax_agrees_with_our_search(name, rules, depth):
    game, plain, searching = load("players=2"), load_player(name, rules), load_player(name, rules, depth=depth)
    states = sampled_states(rules, 6).before_roll()
    for position, ours in zip(states, searching.values(states), strict=True):
        state = game.new_initial_state(position)
        theirs, _ = minimax.expectiminimax(state, depth, lambda leaf: 2 * plain.values(leaf.states)[0, 0] - 1, 0)
        assert theirs == pytest.approx(2 * ours[0] - 1, abs=1e-5)
    assert np.abs(searching.values(states) - plain.values(states)).max() > 1e-3


def test_expectiminimax_finds_nothing_to_add_to_our_solution():
    game, perfect = load("players=2,marbles=1"), solve(SOLVED)
    for position in sampled_states(SOLVED, 20).before_roll():
        state = game.new_initial_state(position)
        theirs, _ = minimax.expectiminimax(state, 2, lambda leaf: 2 * perfect.values(leaf.states)[0, 0] - 1, 0)
        assert theirs == pytest.approx(2 * perfect.values(position)[0, 0] - 1, abs=1e-5)


def test_its_mcts_bot_beats_random():
    game, race = load("players=2,marbles=2"), load_player("race", Rules(players=2, marbles=2))

    class Evaluator(mcts.RandomRolloutEvaluator):
        def evaluate(self, state):
            return 2 * race.values(state.states)[0] - 1

    class Bot:
        bot = mcts.MCTSBot(game, 0.5, 12, Evaluator(), random_state=np.random.RandomState(0))

        def act(self, states):
            return [self.bot.step(game.new_initial_state(position)) for position in states]

    assert evaluate(Bot(), "random", race.rules, 120, luck="race", threads=1).adjusted_interval[0] > 0.5


def test_copies_names_and_refusals():
    game = load("players=2,shortcuts=false")
    state = game.new_initial_state()
    assert state.action_to_string(1) == "player 1 begins"
    state.apply_action(1)
    assert (state.action_to_string(2), state.child(2).action_to_string(20)) == ("roll 3", "pass")
    state.apply_action(5)
    assert state.action_to_string(0) == "0 to 1"
    assert pickle.loads(pickle.dumps(state)).states == state.states
    assert pickle.loads(pickle.dumps(game)).rules == Rules(players=2, shortcuts=False)
    for action in (1, 20, 21):
        with pytest.raises(InputError, match=r"illegal.*Take one of \[0\]"):
            state.apply_action(action)
    assert state.history() == [1, 5]
    with pytest.raises(InputError, match="one position"):
        game.new_initial_state(sampled_states(TWO, 1))
    for parameters in ("players=9", "observation=bord"):
        with pytest.raises(InputError):
            load(parameters)
