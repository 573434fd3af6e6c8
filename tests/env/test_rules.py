import dataclasses
import json

import pytest

from aggravation_env import Game, Rules
from naive_rules import NaiveRules
from support import DATA, TABLES, VARIANTS

CASES = [json.loads(line) for line in (DATA / "positions.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_worked_position(case):
    def position():
        return Game.from_position(Rules(**case["rules"]), case["marbles"], case["player"], case["roll"], seed=0)

    moves = position().legal_moves()
    assert [(move.action, move.source, move.target, list(move.path), move.aggravates) for move in moves] == [
        (move["action"], move["source"], move["target"], move["path"], move["aggravates"]) for move in case["moves"]
    ]
    for move, expected in zip(moves, case["moves"], strict=True):
        game = position()
        game.play(move)
        assert (game.marbles, list(game.winners)) == (expected["after"], expected["winners"])
        assert game.winners or game.player == case["next_player"]
    if not moves:
        game = position()
        game.pass_roll()
        assert (game.marbles, game.player) == (case["marbles"], case["next_player"])


@pytest.mark.parametrize("number", range(len(TABLES)), ids=[str(table) for table in TABLES])
def test_engine_agrees_with_the_naive_rules_on_every_roll(number):
    for seed, variant in enumerate(VARIANTS):
        rules = Rules(**TABLES[number], **variant, marbles=1 + (seed + seed // 4 + number) % 4)
        naive, game, count = NaiveRules(rules), Game(rules, seed), 0
        while not game.winners:
            marbles, player, roll = game.marbles, game.player, game.roll
            expected, moves = naive.moves(marbles, player, roll), game.legal_moves()
            assert [tuple(move) for move in moves] == sorted(expected), game
            assert game.owner == naive.owner(marbles, player)
            assert game.action_mask().nonzero()[0].tolist() == [move.action for move in moves]
            move = moves[(count := count + roll) % len(moves)] if moves else None
            game.play(move) if move else game.pass_roll()
            assert game.marbles == (expected[move] if move else marbles)
            assert game.winners == naive.winners(game.marbles)
            assert game.winners or game.player == naive.next_player(player, roll, bool(move))


def test_defaults():
    assert [Rules(players=players).arms for players in range(2, 7)] == [4, 6, 4, 6, 6]
    assert Rules() == Rules(players=4, arms=4, star_exit="ANY")
    assert (Rules().num_actions, Rules(players=6).num_actions) == (20, 28)
    with pytest.raises(dataclasses.FrozenInstanceError):
        Rules().players = 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"players": 7}, "players"),
        ({"players": 2.0}, "players"),
        ({"marbles": True}, "marbles"),
        ({"arms": 5}, "arms"),
        ({"players": 5, "arms": 4}, "arms must be 6"),
        ({"players": 3, "teams": 3}, "teams"),
        ({"teams": 3}, "teams"),
        ({"shortcuts": "no"}, "shortcuts"),
        ({"star_exit": "hom"}, "Did you mean 'home'"),
        ({"playres": 2}, "Did you mean 'players'"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        Rules(**options)
