"""Prompts, replies, and a language model as a player."""

import itertools
import random
import re

import numpy as np
import pytest

from aggravation_env import (
    PASS,
    Game,
    IllegalMoveError,
    InputError,
    PlayerError,
    Rules,
    States,
    exact_win_rate,
    load_player,
    make_player,
    play_games,
    text,
)
from support import TABLES, VARIANTS, many_decisions, position_in, random_game, reading_player

TWO = Rules(players=2)
FOUR_MOVES = Game.from_position(TWO, [[0, 4, 10, 30], [0, 20, 35, 58]], player=0, roll=3)


def test_a_prompt():
    game = Game.from_position(Rules(3, 4), [[0, 0, 14, 60], [0, 4, 20, 57], [0, 1, 8, 20]], player=1, roll=2)
    assert text.prompt(game).splitlines() == [
        "You are Orange, and rolled a 2.",
        "The track runs clockwise from hole 0 to 55, where Orange turns into Home. Each Home is 56 to 59. "
        "The stars are 6, 20, 34 and 48.",
        "",
        "Marbles, in turn order:",
        "You (Start 1): Base, 4, star 20, Home 57",
        "Green (Start 15): Base, 15 (55 from Home), 22 (48 from Home), star 34 (36 from Home)",
        "Blue (Start 43): Base, Base, 0 (42 from Home), the center",
        "",
        "Moves:",
        "1. The rear marble moves 2 holes onto a star: 4 to star 6",
        "2. The front marble moves 2 holes and hits Green: star 20 to 22",
        "3. The front marble hops 1 star, then moves 1 hole: star 20 to 35",
        "4. The front marble hops 2 stars: star 20 to star 48",
        "5. A marble moves up to the fourth hole of Home: Home 57 to Home 59",
        "",
        "Choose the move that is most likely to win. End with a line `Answer: N`, where N is its number.",
    ]


def test_a_prompt_tells_whose_marbles_a_finished_player_moves():
    marbles = [[56, 57, 58, 59], [0, 0, 0, 17], [0, 0, 0, 1], [0, 0, 0, 0]]
    said = text.prompt(Game.from_position(Rules(teams=2), marbles, player=0, roll=2))
    assert "Teams: you and Green against Orange and Yellow. All your marbles are Home, so you now move Green's" in said
    assert "Green (Start 1): Base, Base, Base, Start\n" in said and "Base, 3 (39 from Home)\n" in said
    assert "1. A marble moves 2 holes and hits Orange: Start to 3\n" in said


def test_a_prompt_holds_the_whole_position_and_every_move_under_any_rules():
    for seed, variant in enumerate(VARIANTS):
        rules = Rules(**TABLES[seed % len(TABLES)], **variant, marbles=4 - seed % 5 // 2)
        for game in itertools.islice(random_game(rules, seed), 0, 3000, 7):
            if moves := game.legal_moves():
                said = text.prompt(game)
                assert position_in(said, rules).key() == game.key(), said
                ends = [(text.hole_text(rules, move.source), text.hole_text(rules, move.target)) for move in moves]
                listed = re.findall(r"^(\d+)\. .*: (.*) to (.*)", said, re.MULTILINE)
                assert listed == [(str(number), *pair) for number, pair in enumerate(ends, start=1)]
                assert ("stars are" in said) == (rules.shortcuts or rules.safe_stars)


def most_tokens(said):
    """More than real tokenizers need: each word, digit, sign and line break is one, as is a space before a digit."""
    return len(re.findall(r"[A-Za-z]{1,9}| (?=\d)|[^ ]", said))


def test_a_prompt_for_four_has_under_500_tokens():
    crowded = [[6, 17, 31, 45], [7, 22, 35, 39], [6, 7, 13, 20], [24, 34, 37, 60]]  # ten moves, and each hits
    states = many_decisions(Rules())
    games = [Game.from_position(Rules(), crowded, player=0, roll=4), *map(states.game, range(0, len(states), 8))]
    assert 450 < max(most_tokens(text.prompt(game)) for game in games) < 500


def test_there_is_no_prompt_without_a_move():
    with pytest.raises(IllegalMoveError, match="pass_roll"):
        text.prompt(Game.from_position(TWO, [[0] * 4] * 2, player=0, roll=3))
    with pytest.raises(InputError, match=r"states.game\(0\)"):
        text.prompt(States.of(FOUR_MOVES))


def test_the_rules_in_force():
    told = text.rules_text(Rules(6, marbles=3, teams=3, shortcuts=False))
    assert "6 players with 3 marbles each, in 3 teams" in told and "Partners" in told and "hop" not in told
    assert all(sentences in text.rules_text(TWO) for sentences in text.how_to_play(TWO).values())


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: 2",
        "2",
        " 2.\n",
        "**2**",
        "Move 2",
        "(2)",
        "answer:2",
        "ANSWER = 2",
        "Answer - 2",
        "Answer 2",
        "Move 1 leaves hole 4 open, and 3 is slow.\r\n\r\nAnswer: 2\r\n",
        "1. Too slow\n2. Takes the center\n3. Risky\n\nAnswer: 2",
        "I would enter the center.\n\n2",
        "**Answer:** 2",
        "**Answer**: **2**",
        "__Answer: 2__",
        "`Answer: 2`",
        "```\nAnswer: 2\n```",
        "### Final Answer\n2",
        "> Answer: *2*.",
        "- Answer: [2]",
        "Answer:\n\n2",
        "Answer: #2",
        "Answer: Move 2",
        "Answer: move number 2",
        "Answer: (2)",
        'Answer: "2"',
        "Answer: 02",
        "Answer: 2. The rear marble enters the center: 4 to the center",
        "Answer: 2 (from 4 to the center)",
        "Answer: 2 (4 to 60)",
        "Answer: 2, because it is safe",
        "Answer: 2\nI hope that this answer is useful.",
        "Answer: 2\n3 is the next best.",
        "Answer: 2<|im_end|>",
        "So the answer is 2.",
        "The answer is: 2",
        "The final answer is $\\boxed{2}$.",
        "Answer: \\(\\boxed{\\text{2}}\\)",
        "<think>Answer: 1? No.</think>\n<answer>2</answer>",
        "<b>Answer:</b> 2",
        '{"reason": "it is safe", "final_answer": 2}',
        "Answer\uff1a\uff12",
        "Answer:\u00a02",
        "Answer: 1\nWait, that can be hit.\nAnswer: 2",
        "Answer: 1. No, answer: 2",
        "Answer: 9\nAnswer: 2",
        "Answer: 1\nActually, the answer is 2.",
        "Answer: 1\n\nCorrection: 2",
        "The center is quicker, so my answer is 2",
        "<think>So the answer is 1. Wait, no.</think>2",
        "So the answer is 1. Wait, no.</think>\n\n2",
        "Answer: 2\n\n**Why this answer:**\n\n1. The center saves time",
        "Answer: 2\n\nExplanation of the answer:\n1. It is quick\n2. It is safe",
        "Answer: 2\n\nNote: if you prefer aggression, the answer is 1.",
        '{"answer":2,"reasoning":"at first sight the answer is 1"}',
        "Best answer: 2\nSecond-best answer: 1",
        "Answer: 2\nAlternative answer: 1",
        "Answer: 2 - 4 to the center",
        "Answer: 1\nOn reflection, I think the answer is 2.",
        "Answer: 1\nThat was wrong. Use this answer: 2",
        "Answer: 2. No other move is as quick.",
        "Answer: 1\nIf I hit it I gain more, so the answer is 2.",
        "Maybe 1 is safe, but 2 is quicker, therefore the answer is: 2",
        "Answer: N = 2",
        "Answer: <2>",
        "2<|eot_id|>",
        "Answer: 2\n(That is the line `Answer: N` that you wanted.)",
    ],
)
def test_replies_as_models_write_them(reply):
    assert text.parse_move(FOUR_MOVES, reply) == FOUR_MOVES.legal_moves()[1]


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I do not know.",
        "Answer:",
        "Answer: N",
        "Answer: 0",
        "Answer: 5",
        "Answer: 21",
        "Answer: -1",
        "Answer -1",
        "-1",
        "Answer: 2.5",
        "2.5",
        "Answer: 2nd",
        "Answer: 1 or 2",
        "Answer: 1 (or maybe 2)",
        "Answer: 1, 2",
        "Answer: 1 and 2",
        "Answer: 1-2",
        "Answer: 1/2",
        "Answer: 4 to 7",
        "Answer: 3 holes",
        "Answer: 4 to the center",
        "Answer: Move 1 to star 6",
        "Answer: 4 \u2192 center",
        "Answer: 4 -> center",
        "Answer: 1... no, 2",
        "<think>So the answer is 1. Wait, that exposes the marble, so let me",
        "<think>Answer: 1. Or not.</think>\nThe center.",
        "Maybe the answer is 1.",
        "Let me think.\n\n1.",
        "Ranking:\n2\n1\n3",
        "Answer: not 2",
        "Answer: ~~1~~",
        "Answer: 2\nAnswer: 7",
        "Answer: 2\nNo. Final answer: the front marble",
        "Answer: 2\nOr rather\n3",
        "Answer: 1. The rear marble moves\n2. The rear marble enters the center",
        "The answer is not 2.",
        "If the answer is 1, Orange hits me.",
        "I rolled a 3",
        "Move 2 is bad.",
        "1 2",
        "1. Look at the board",
        "1. Too slow\n2. Risky\n3.",
        "Answer: " + "1" * 5000,
        text.prompt(FOUR_MOVES),
    ],
    ids=lambda reply: ascii(reply[:40]),
)
def test_a_reply_without_one_legal_answer_is_never_guessed_at(reply):
    assert text.parse_move(FOUR_MOVES, reply) is None


@pytest.mark.parametrize("unit", ["answer ", "answer:", "*", " ", "\n", "answer is move move ", "1", "(", "<a"])
def test_a_model_that_repeats_itself_for_ever_is_still_read(unit):
    assert text.parse_answer(unit * 50_000 + "\nAnswer: 2", 4) == 2


def test_a_reply_must_be_text():
    with pytest.raises(InputError, match="must be text"):
        text.parse_move(FOUR_MOVES, 2)


def test_shuffled_moves_are_read_back_and_each_comes_first_equally_often():
    states, firsts = many_decisions(TWO), []
    for row in np.flatnonzero(states.action_masks().sum(axis=1) == 3).tolist():
        game = states.game(row)
        moves, said = text.listed_moves(game, shuffle=True), text.prompt(game, shuffle=True)
        assert sorted(moves) == game.legal_moves()
        assert [text.parse_move(game, f"Answer: {number}", shuffle=True) for number in (1, 2, 3)] == moves
        assert f"\n1. {text.Narrator(TWO, game.player).move(game, moves[0])}:".lower() in said.lower()
        firsts.append(game.legal_moves().index(moves[0]))
    assert len(firsts) > 800 and np.bincount(firsts) / len(firsts) == pytest.approx([1 / 3] * 3, abs=0.05)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_model_that_reads_its_prompts_well_plays_the_games_of_the_champion(shuffle):
    rules = Rules(teams=2, marbles=2)
    reader, played = reading_player("champion", rules, shuffle=shuffle), []
    for player in (reader, "champion"):
        rolls = []
        play_games([player, "expert"] * 2, rules, 8, seed=0, watch=rolls.append)
        played.append(sorted(pair for one in rolls for pair in zip(one.game.tolist(), one.states.keys(), strict=True)))
    assert played[0] == played[1]


def test_it_is_asked_in_batches_and_only_about_choices():
    sizes = []

    def last(prompts):
        sizes.append(len(prompts))
        return [said.splitlines()[-3].partition(".")[0] for said in prompts]

    states = States.of([game.copy() for game in random_game(TWO, 0)])
    masks, player = states.action_masks(), load_player(text.TextPlayer(last, batch_size=10), TWO)
    expected = np.where(masks.any(axis=1), TWO.num_actions - 1 - masks[:, ::-1].argmax(axis=1), PASS)
    assert player.act(states).tolist() == expected.tolist()
    choices = (masks.sum(axis=1) > 1).sum()
    assert set(sizes[:-1]) == {10} and sum(sizes) == player.replies == choices < masks.any(axis=1).sum()
    assert (player.name, player.unreadable) == ("last", 0)
    assert text.TextPlayer(last).choose(FOUR_MOVES) == FOUR_MOVES.legal_moves()[-1]
    assert text.TextPlayer(last).act(states).tolist() == expected.tolist()


def test_an_unreadable_reply_becomes_the_move_of_random():
    mumbler = text.TextPlayer(lambda prompts: [random.choice(["Hm.", "Answer: 99", None]) for _ in prompts])
    player, states = load_player(mumbler, TWO, seed=3), many_decisions(TWO)[:300]
    assert player.act(states).tolist() == make_player("random", TWO, seed=3).act(states).tolist()
    assert player.unreadable == player.replies > 250


@pytest.mark.parametrize("replies", ["12", ["1"], [1, 2], [{"text": "1"}] * 2, None])
def test_anything_but_a_string_for_each_prompt_is_the_players_fault(replies):
    with pytest.raises(PlayerError, match="one string for each of its 2 prompts"):
        text.TextPlayer(lambda prompts: replies).act(States.of([FOUR_MOVES] * 2))


def test_a_model_that_fails_or_has_no_exact_figures_is_not_asked_for_more():
    calls = []

    def offline(prompts):
        calls.append(prompts)
        raise TimeoutError("no answer")

    with pytest.raises(PlayerError, match="offline raised TimeoutError"):
        text.TextPlayer(offline).act(States.of([FOUR_MOVES] * 8))
    with pytest.raises(InputError, match="no exact figures"):
        exact_win_rate(text.TextPlayer(offline), "random", Rules(2, marbles=1))
    assert len(calls) == 1
