"""The words for moves, players and rules."""

import dataclasses
import itertools

import pytest

from aggravation_env import Game, Rules
from aggravation_env.text import Narrator, goal, how_to_play
from support import TABLES, VARIANTS, random_game

TWO = Rules(players=2)


def position(own, roll, other=(0, 0, 0, 0), rules=TWO):
    return Game.from_position(rules, [own, other], player=0, roll=roll)


@pytest.mark.parametrize(
    ("game", "said"),
    [
        (position([0, 0, 2, 60], 2), ["the marble on the track moves 2 holes"]),
        (position([0, 0, 0, 2], 6), ["a marble starts", "a marble moves 6 holes"]),
        (
            position([0, 0, 2, 53], 4, other=[0, 0, 0, 34]),
            ["the rear marble moves 4 holes onto a star and hits Orange", "the front marble comes Home"],
        ),
        (
            position([0, 0, 0, 20], 2),
            ["a marble moves 2 holes", "a marble hops 1 star, then moves 1 hole", "a marble hops 2 stars"],
        ),
        (
            position([0, 4, 10, 30], 3),
            [
                "the rear marble moves 3 holes",
                "the rear marble enters the center",
                "the middle marble moves 3 holes",
                "the front marble moves 3 holes",
            ],
        ),
        (
            position([56, 58, 59, 60], 1, rules=TWO.replace(center_exit="home")),
            ["a marble moves up to the second hole of Home", "a marble leaves the center for the last star"],
        ),
    ],
)
def test_moves(game, said):
    assert [Narrator(game.rules, 0).move(game, move) for move in game.legal_moves()] == said


@pytest.mark.parametrize(
    ("game", "said"),
    [
        (position([0, 0, 0, 0], 3), "leaving Base takes a 1 or a 6"),
        (position([0, 58, 59, 60], 2), "leaving the center takes a 1; leaving Base takes a 1 or a 6"),
        (position([55, 57, 58, 59], 5), "it would go past the end of Home"),
        (position([55, 57, 58, 59], 2), "a marble cannot pass or land on its own colour"),
        (
            position([3, 57, 58, 59], 3, other=[0, 0, 0, 34], rules=TWO.replace(safe_stars=True)),
            "a marble on a safe star cannot be hit",
        ),
    ],
)
def test_why_a_roll_cannot_be_used(game, said):
    assert not game.legal_moves()
    assert Narrator(game.rules, 0).why_no_move(game) == said


def test_in_any_game_moves_differ_in_words_and_passes_have_a_reason():
    for seed, variant in enumerate(VARIANTS):
        rules = Rules(**TABLES[seed % len(TABLES)], **variant)
        narrator = Narrator(rules, 0)
        for game in itertools.islice(random_game(rules, seed), 0, 1200, 3):
            moves = game.legal_moves()
            assert len({narrator.move(game, move) for move in moves}) == len(moves), repr(game)
            if not moves:
                assert narrator.why_no_move(game), repr(game)
                assert rules.safe_stars or "safe" not in narrator.why_no_move(game), repr(game)


def test_teams_and_results():
    narrator = Narrator(Rules(players=6, teams=3), you=4)
    assert narrator.teams() == "Three teams: you and Orange; Blue and Yellow; Green and Black."
    assert [narrator.end(winners) for winners in ((1, 4), (0, 3))] == ["You and Orange win!", "Blue and Yellow win."]
    assert [Narrator(TWO, 1).end((winner,)) for winner in (0, 1)] == ["Blue wins.", "You win!"]


def test_every_option_that_the_board_does_not_show_changes_the_rules_that_are_told():
    others = {"marbles": 1, "star_exit": "home", "center_exit": "home", "teams": 2}
    for name in {field.name for field in dataclasses.fields(Rules)} - {"players", "arms"}:
        changed = Rules().replace(**{name: others.get(name, not getattr(Rules(), name))})
        assert (goal(changed), how_to_play(changed)) != (goal(Rules()), how_to_play(Rules())), name
