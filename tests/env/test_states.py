import copy
import pickle

import numpy as np
import pytest

from aggravation_env import (
    OBSERVATION_NAMES,
    PASS,
    Board,
    Game,
    GameBatch,
    IllegalMoveError,
    InputError,
    Rules,
    States,
    aggravation_v0,
    observation_layout,
    observation_size,
    observe,
    translate_holes,
)
from naive_rules import NaiveRules
from support import TABLES, VARIANTS, random_game, sampled_states

TWO = Rules(players=2)
OPENING = [[0] * 4] * 2
WON = [[0] * 4, [56, 57, 58, 59]]
EVERY_TABLE = [Rules(**table, **VARIANTS[5 * index % 32], marbles=1 + index % 4) for index, table in enumerate(TABLES)]


@pytest.mark.parametrize("rules", EVERY_TABLE, ids=repr)
def test_successors_are_those_of_the_naive_rules(rules):
    naive, rolled = NaiveRules(rules), sampled_states(rules, 60).with_every_roll()
    parent, action, children = rolled.successors()
    assert np.array_equal(np.lexsort((action, parent)), np.arange(len(parent)))
    assert children == rolled[parent].after(action)
    assert not children.roll.any()
    for row, (marbles, player, roll) in enumerate(
        zip(rolled.marbles.tolist(), rolled.player, rolled.roll, strict=True)
    ):
        moves, own = naive.moves(marbles, player, roll), children[parent == row]
        assert sorted(own.marbles.tolist()) == sorted(list(moves.values()) or [marbles])
        assert action[parent == row].tolist() == (rolled[row].action_masks()[0].nonzero()[0].tolist() or [PASS])
        assert set(own.player[own.winner < 0]) <= {naive.next_player(player, roll, bool(moves))}
        assert (own.winner >= 0).tolist() == [bool(naive.winners(after)) for after in own.marbles.tolist()]


@pytest.mark.parametrize("rules", [TWO, Rules(players=6, teams=2, marbles=2)], ids=repr)
def test_states_game_and_child_agree(rules):
    games = [game.copy(0) for game in random_game(rules, 3)]
    states = States.of(games)
    assert states == States.from_arrays(rules, states.marbles[:, :, ::-1], states.player, states.roll)
    assert states.keys().tolist() == [game.key() for game in games] == [states.game(i).key() for i in range(len(games))]
    for name in OBSERVATION_NAMES:
        assert np.array_equal(states.observe(name), [observe(game, name) for game in games])
    parent, action, children = states.successors()
    made = [games[row].child(played, roll=5) for row, played in zip(parent, action, strict=True)]
    assert States.of(made) == children.with_roll(5)
    assert [game.legal_moves() for game in made] == [
        children.with_roll(5).game(i).legal_moves() for i in range(len(made))
    ]
    assert states == States.of(games)
    moves = [move for game in games for move in game.legal_moves()]
    described = states[parent[action != PASS]].moves(action[action != PASS])
    stars = Board(rules).stars
    assert np.transpose(described).tolist() == [
        [
            move.owner,
            move.source,
            move.target,
            -1 if move.aggravates is None else move.aggravates,
            sum(b - a == 14 and a in stars for a, b in zip((move.source, *move.path), move.path, strict=False)),
        ]
        for move in moves
    ]


def test_keys_are_equal_exactly_when_positions_are():
    states = sampled_states(Rules(players=2, marbles=1), 400)
    states = States.concatenate([states, states.before_roll(), states.successors()[2]])
    written = [repr(row) for row in zip(states.marbles.tolist(), states.player, states.roll, strict=True)]
    assert len(np.unique(states.keys())) == len(set(written)) == len(set(zip(states.keys(), written, strict=True)))
    assert len(set(written)) < len(states)
    assert dict(zip(states.keys(), written, strict=True))[states.game(0).key()] == written[0]


def test_a_finished_game_pays_and_stays_as_it_is():
    rules = Rules(players=3, marbles=1)
    over = States.from_arrays(rules, [[[83], [0], [0]], [[0], [0], [0]]], 0, roll=1).after([0, 0])
    assert over.winner.tolist() == [0, -1]
    assert over.rewards().tolist() == [[1, -0.5, -0.5], [0, 0, 0]]
    won = over[0]
    assert won == won.with_roll(6) == won.after([PASS]) == won.successors()[2]
    assert not won.action_masks().any()
    assert won.game(0).winners == (0,)


def test_indexing_and_joining():
    states = sampled_states(TWO, 10)
    keys = states.keys()
    for rows in (3, -1, np.int8(2), slice(2, 5), slice(None, None, -3), [4, 4, 0], [], np.arange(10) % 3 == 0):
        assert states[rows].keys().tolist() == np.atleast_1d(keys[rows]).tolist()
    assert States.concatenate(list(states)) == States.concatenate([states[:4], states[4:]]) == states
    for wrong in (10, [0, 10], 1.0, np.ones(9, bool), (0, 1), "a", True):
        with pytest.raises(IndexError):
            states[wrong]
    with pytest.raises(InputError, match="row 1 has Rules"):
        States.concatenate([states, States.of(Game())])
    assert eval(repr(states[2])) == states[2]
    assert len({states[0], states[:1], states[1]}) == 2


def test_no_states_at_all():
    none = sampled_states(TWO, 3)[:0]
    assert len(none.with_roll(1).successors()[2]) == len(none.after([])) == len(none.keys()) == 0
    assert none.observe("board").shape == (0, 131)
    assert pickle.loads(pickle.dumps(none)) == none


def test_states_never_change_and_hold_no_dice():
    batch, marbles = GameBatch(TWO, 5, 0), np.array([OPENING])
    states, made = batch.states, States.from_arrays(TWO, marbles, 0)
    kept = copy.deepcopy(states)
    batch.step(batch.random_actions())
    for array in (marbles, states.marbles, states.player, states.roll, states.keys()):
        array[:] = 1
    assert states == kept != batch.states
    assert not made.marbles.any()
    for handed in (batch.states, batch.play(batch.random_actions()).states, States.of(batch.game(0))):
        assert not (handed._games["key"] | handed._games["choices"]).any()


@pytest.mark.parametrize(
    ("marbles", "player", "roll", "words"),
    [
        (OPENING, 0, 0, r"shape \(n, 2, 4\)"),
        ([OPENING, [[0] * 4, [0] * 3]], 0, 0, "row 1"),
        ([OPENING, [[0, 0, 0, 61], [0] * 4]], 0, 0, "row 1 has 61"),
        (np.array([OPENING, [[0, 0, 0, 256], [0] * 4]]), 0, 0, "row 1 has 256"),
        ([OPENING, [[0, 0, 0, -1], [0] * 4]], 0, 0, "row 1 has -1"),
        ([OPENING, [[0, 0, 0, 2**70], [0] * 4]], 0, 0, "row 1"),
        ([OPENING, [[0, 0, 0, True], [0] * 4]], 0, 0, "row 1 has True"),
        (np.zeros((2, 2, 4)), 0, 0, "row 0 has 0.0"),
        ([OPENING, [[0, 0, 57, 57], [0] * 4]], 0, 0, "row 1: Player 0 has two"),
        ([OPENING, [[0, 0, 0, 1], [0, 0, 0, 29]]], 0, 0, "row 1: Hole 1 .* same place"),
        ([OPENING, [WON[1]] * 2], 0, 0, "row 1: Several"),
        ([OPENING] * 2, [0, 2], 0, "player .* row 1 has 2"),
        ([OPENING] * 2, [0], 0, r"player .* shape \(2,\)"),
        ([OPENING] * 2, 0, [1, 7], "roll .* row 1 has 7"),
        ([OPENING] * 2, 0, None, "roll"),
    ],
)
def test_bad_arrays_name_the_row(marbles, player, roll, words):
    with pytest.raises(InputError, match=words):
        States.from_arrays(TWO, marbles, player, roll)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda rolled: rolled.with_roll([1, 0]), "row 1 has 0"),
        (lambda rolled: rolled.with_roll(2.0), "whole number"),
        (lambda rolled: rolled.after([0, 0]), "Action 0 is illegal in row 1; only PASS"),
        (lambda rolled: rolled.after([PASS, PASS]), r"PASS is illegal in row 0; the mask allows \[0\]"),
        (lambda rolled: rolled.after([0, 64]), "row 1 has 64"),
        (lambda rolled: rolled.moves([0, -2]), "row 1 has -2"),
        (lambda rolled: rolled.after([0]), "shape"),
        (lambda rolled: States.concatenate([rolled, rolled.before_roll()]).successors(), "row 2 is not cast"),
        (lambda rolled: rolled.before_roll().after([PASS, PASS]), "row 0 is not cast"),
        (lambda rolled: rolled.observe(player=2), "player"),
        (lambda rolled: rolled.observe("holes", out=np.zeros((2, 11))), "float32"),
        (lambda rolled: rolled.observe("holes", out=np.zeros((2, 22), np.float32)[:, ::2]), "contiguous"),
        (lambda rolled: rolled.observe("holes", out=np.frombuffer(bytes(88), np.float32).reshape(2, 11)), "writable"),
        (lambda rolled: rolled.game(2), "index"),
        (lambda rolled: States.of([]), "at least one"),
        (lambda rolled: States.of(rolled), "type Game"),
    ],
)
def test_bad_dice_actions_and_arguments(call, words):
    with pytest.raises(InputError, match=words):
        call(States.from_arrays(TWO, [OPENING] * 2, 0, roll=[6, 3]))


def test_any_player_can_look_as_in_the_environment():
    env = aggravation_v0.env(teams=2)
    env.reset(seed=0)
    for _ in range(60):
        env.step(int(env.last()[0]["action_mask"].argmax()))
    states, out = States.of([env.game] * 4), np.empty((4, 583), np.float32)
    assert states.observe(player=np.arange(4), out=out) is out
    assert np.array_equal(out, [env.observe(agent)["observation"] for agent in env.agents])
    assert np.array_equal(states.observe(player=1)[0], out[1])


@pytest.mark.parametrize("name", OBSERVATION_NAMES)
@pytest.mark.parametrize("rules", [TWO, Rules(players=5, marbles=2)], ids=repr)
def test_the_parts_cover_an_observation(rules, name):
    parts, seen = observation_layout(rules, name).values(), sampled_states(rules, 5).observe(name)
    assert seen.shape == (5, observation_size(rules, name))
    assert np.array_equal(np.hstack([part.of(seen).reshape(5, -1) for part in parts]), seen)
    assert all(len(part.features) in (0, part.shape[-1]) for part in parts)


def test_the_parts_hold_what_they_are_named():
    states = States.from_arrays(TWO, [[[0, 0, 0, 1], [0, 0, 26, 54]]], player=1, roll=3)

    def part(observation, name, of=states, **options):
        return observation_layout(TWO, observation)[name].of(of.observe(observation, **options))[0]

    assert part("holes", "marbles").tolist() == [[0, 0, 26, 54], [0, 0, 0, 1]]
    assert part("board", "board")[0].nonzero()[0].tolist() == [0, 26, 54]
    assert part("moves", "roll").tolist() == [0, 0, 1, 0, 0, 0]
    assert part("board", "mover", player=0).tolist() == [0, 1]
    assert not part("moves", "roll", states.before_roll()).any()
    features = dict(zip(observation_layout(TWO)["moves"].features, part("moves", "moves").T, strict=True))
    assert np.array_equal(features["legal"], states.action_masks()[0])
    assert (features["hit"].argmax(), features["enters_home"].argmax()) == (10, 15)
    assert part("values", "players")[0, :61].nonzero()[0].tolist() == [0, 26, 54]
    assert np.array_equal(part("values", "players", player=0), part("values", "players")[::-1])


@pytest.mark.parametrize("rules", [TWO, Rules(players=5)], ids=repr)
def test_holes_as_another_player_numbers_them(rules):
    naive, holes = NaiveRules(rules), Board(rules).holes
    for viewer in range(1, rules.players):
        expected = [next((b for b in holes if naive.same_place(0, a, viewer, b)), -1) for a in holes]
        assert translate_holes(rules, holes, 0, viewer).tolist() == expected
    assert translate_holes(rules, holes, 1, 1).tolist() == list(holes)
    with pytest.raises(InputError, match="holes"):
        translate_holes(rules, -1, 0, 1)


def test_a_child_refuses_what_play_refuses():
    game, stuck = Game.from_position(TWO, OPENING, 0, 6), Game.from_position(TWO, OPENING, 0, 3)
    move = game.legal_moves()[0]
    assert game.child(move, 2).key() == game.child(np.int8(0), np.int64(2)).key()
    assert (stuck.child(PASS, 1).player, stuck.child(PASS, 1).roll) == (1, 1)
    for parent, wrong in [(game, PASS), (game, 1), (game, 2**70), (game, move._replace(target=2)), (stuck, 0)]:
        with pytest.raises(IllegalMoveError):
            parent.child(wrong, 1)
    with pytest.raises(IllegalMoveError, match="over"):
        Game.from_position(TWO, WON, 0, 1).child(PASS, 1)
    for wrong in [(0, 0), (0, 7), (0, True), (0, None), (0.0, 1), (False, 1), (None, 1)]:
        with pytest.raises(InputError, match="whole number"):
            game.child(*wrong)


def test_a_child_does_not_show_its_parents_dice():
    same = 0
    for seed in range(300):
        game = Game.from_position(TWO, OPENING, 0, 3, seed)
        child = game.child(PASS, 3)
        game.pass_roll()
        child.pass_roll()
        if not game.legal_moves():
            game.pass_roll()
            same += game.roll == child.roll
    assert same < 60
