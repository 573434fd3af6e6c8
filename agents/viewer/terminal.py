"""Replay and play in the terminal."""

from __future__ import annotations

import shlex
import sys
import textwrap

from aggravation_env import Game, Move, Record, draw_text

from ..player_text import printable
from .analysis import Analysis, analyse
from .game_log import game_log
from .human_game import HumanGame
from .notation import hole_text, holes_text
from .review import Review, Step, points
from .rules_text import goal, how_to_play
from .words import Narrator, capitalized, counted, your_seat

_LEGEND = (
    "Digits are marbles. b Base, s Start, h Home, * star, @ center, + the last move. Each player numbers the holes "
    "from its own Start, which is 1."
)
_WIDTH = 100


def _ask(prompt: str) -> str:
    try:
        return input(prompt).strip().lower()
    except EOFError:
        return "q"


def _print_wrapped(text: str) -> None:
    print(textwrap.fill(printable(text), _WIDTH))


def _print_board(narrator: Narrator, game: Game, last_move: Move | None) -> None:
    """The drawing's own last lines call players by number, and give the die of the roll to come."""
    print("\n" + draw_text(game, last_move).rpartition("\n\n")[0] + "\n")
    for player, holes in enumerate(game.marbles):
        name = f"You ({player})" if player == narrator.you else narrator.name(player)
        print(f"{name}: {', '.join(hole_text(game.rules, hole) for hole in holes)}")


def _move_line(narrator: Narrator, game: Game, move: Move) -> str:
    return f"{capitalized(narrator.move(game, move))} [{holes_text(game.rules, move)}]"


def _print_step(review: Review, index: int, with_options: bool) -> None:
    step = review.steps[index]
    print(f"{index + 1}. {step.roll.words} {step.luck} {step.verdict}".rstrip())
    if with_options and len(step.options) > 1:
        _print_options(review, step)


def _print_options(review: Review, step: Step) -> None:
    headings = [printable(f"{column.player}: {column.heading}") for column in review.analysis.columns]
    print("   ", "  ".join(headings))
    for option in step.options:
        figures = "  ".join(map(str.rjust, option.figures, map(len, headings)))
        played = " (played)" if option.move == step.roll.move else ""
        print(f"    {figures}  {_move_line(review.narrator, step.roll.game, option.move)}{played}")


def _print_summary(review: Review) -> None:
    print(f"\n{review.result}")
    _print_wrapped(review.legend)
    for player in review.players:
        total = review.analysis.totals[player]
        who = "You" if player == review.narrator.you else f"{review.narrator.name(player)}, {printable(total.name)}"
        lost = f"{points(total.error)} lost by mistakes in {counted(total.decisions, 'decision')}"
        print(f"{who}: {points(total.luck, signed=True)} points of luck, {lost}.")
        for index in review.costliest(player):
            print(f"  {review.summary(index)}. {review.steps[index].better}")


def step_through(record: Record, analysis: Analysis) -> None:
    """One roll at a time for a person; everything at once into a pipe."""
    narrator = Narrator(record.rules, your_seat(record), numbered=True)
    review, count = Review(record, analysis, narrator), len(record.turns)
    games = [*(step.roll.game for step in review.steps), record.final_position()]
    if teams := narrator.teams():
        print(teams)
    if not sys.stdin.isatty():
        for index in range(count):
            _print_step(review, index, with_options=len(analysis.columns) > 1)
        _print_board(narrator, games[-1], None)
    shown = 0
    while sys.stdin.isatty():
        _print_board(narrator, games[shown], record.turns[shown - 1].move if shown else None)
        _print_step(review, shown - 1, with_options=True) if shown else _print_wrapped(_LEGEND)
        answer = _ask(f"[{shown}/{count}] Enter: next, b: back, a number: go there, q: quit > ")
        if answer == "q" or (shown == count and not answer):
            break
        wanted = int(answer[:9]) if answer.isdecimal() else shown - 1 if answer == "b" else shown + 1
        shown = max(0, min(wanted, count))
    _print_summary(review)


def play_in_terminal(human: HumanGame) -> None:
    narrator = Narrator(human.rules, human.seat, numbered=True)
    _print_wrapped(f"You play the marbles marked {human.seat}. {goal(human.rules)} {narrator.teams()}")
    _print_wrapped(_LEGEND)
    while True:
        rolls = narrator.rolls(human.record)
        log = game_log(narrator, rolls, human.game)
        _print_board(narrator, human.game, next((roll.move for roll in reversed(rolls) if roll.move), None))
        news = [entry.words for entry in log.entries if entry.last >= log.first_new - 1]
        print("", *news, *(f"! {notice}" for notice in log.notices), sep="\n")
        if human.game.winners:
            break
        print(log.prompt)
        if not _take_turn(human, narrator):
            break
    _print_summary(Review(human.record, analyse(human.record, human.judge), narrator))
    print(f"To review the game: aggravation replay {printable(shlex.quote(str(human.path)))}")


def _take_turn(human: HumanGame, narrator: Narrator) -> bool:
    """Ask until the person moves. Returns False if they quit."""
    moves = {str(number): move for number, move in enumerate(human.game.legal_moves(), start=1)}
    lines = {move: f"  {number}) {_move_line(narrator, human.game, move)}" for number, move in moves.items()}
    print(*lines.values(), sep="\n")
    while (answer := _ask("Your move (its number), h: hint, r: rules, q: quit > ")) not in ("q", "quit"):
        if answer in moves or (not answer and len(moves) == 1):
            human.play(moves[answer or "1"])
            return True
        if answer in ("h", "hint"):
            for hint in human.hints():
                print(f"{lines[hint.move]}: {printable(hint.words)}")
        elif answer in ("r", "rules"):
            for heading, text in how_to_play(human.rules).items():
                _print_wrapped(f"{heading}. {text}")
        else:
            print(f"Type a number from 1 to {len(moves)}, h, r or q.")
    return False
