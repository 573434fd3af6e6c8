"""Replay and play in the terminal."""

from __future__ import annotations

import shlex
import sys
import textwrap
from collections.abc import Iterable

from aggravation_env import Game, Move, Record, draw_text
from aggravation_env.text import goal, hole_text, holes_text, how_to_play
from aggravation_env.util.phrases import capitalized, counted

from ..text import printable
from .analysis import Analysis, Column, Numbers, Review, analyse, points
from .human_game import HumanGame, game_log
from .words import Commentator, your_seat

_LEGEND = (
    "Digits are marbles. b Base, s Start, h Home, * star, @ center, + the last move. Each player numbers the holes "
    "from its own Start, which is 1."
)
_WIDTH = 100


def step_through(record: Record, analysis: Analysis) -> None:
    """Print the review of a game: one roll at a time for a person, and everything at once into a pipe."""
    narrator = Commentator(record.rules, your_seat(record), numbered=True)
    review = Review(record, analysis, narrator)
    if teams := narrator.teams():
        print(teams)
    if sys.stdin.isatty():
        _browse(review, record.final_position())
    else:
        for index in range(len(review.steps)):
            _print_step(review, index, with_numbers=len(analysis.columns) > 1)
        _print_board(narrator, record.final_position(), None)
    _print_summary(review)


def _browse(review: Review, final: Game) -> None:
    """Print the board after `shown` rolls and ask where to go next, until the person quits."""
    steps, you, shown = review.steps, review.narrator.you, 0
    games = [*(step.roll.game for step in steps), final]
    grades = enumerate(review.analysis.turns, start=1)
    mistakes = [at for at, grade in grades if grade.is_mistake and you in (None, grade.player)]
    choices = f"Enter: next, b: back, m: {'' if you is None else 'your '}next mistake, a number: go there, q: quit"
    while True:
        _print_board(review.narrator, games[shown], steps[shown - 1].roll.move if shown else None)
        if shown:
            _print_step(review, shown - 1, with_numbers=True)
        else:
            _print_wrapped(_LEGEND)
        targets = {"": shown + 1, "b": shown - 1}
        if mistakes:
            targets["m"] = next((at for at in mistakes if at > shown), mistakes[0])
        prompt = f"[{shown}/{len(steps)}] {choices} > "
        while (answer := _ask(prompt)) not in (*targets, "q") and not answer.isdecimal():
            print("There is no mistake to go to." if answer == "m" else "That is none of the choices.")
        if answer == "q" or (shown == len(steps) and not answer):
            return
        shown = max(0, min(targets[answer] if answer in targets else int(answer[:9]), len(steps)))


def play_in_terminal(human: HumanGame) -> None:
    narrator = Commentator(human.rules, human.seat, numbered=True)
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


def _take_turn(human: HumanGame, narrator: Commentator) -> bool:
    """Ask until the person moves. Returns False if they quit."""
    moves = {str(number): move for number, move in enumerate(human.game.legal_moves(), start=1)}
    lines = {move: f"  {number}) {_move_line(narrator, human.game, move)}" for number, move in moves.items()}
    print(*lines.values(), sep="\n")
    while (answer := _ask("Your move (its number), h: hint, r: rules, q: quit > ")) not in ("q", "quit"):
        if answer in moves or (not answer and len(moves) == 1):
            human.play(moves[answer or "1"])
            return True
        if answer in ("h", "hint"):
            print(printable(f"The best first, as {human.judge.name} judges them:"))
            rows = ((hint.numbers, lines[hint.move]) for hint in human.judge.hints(human.game))
            _print_numbers(list(human.judge.columns), rows)
        elif answer in ("r", "rules"):
            for heading, text in how_to_play(human.rules).items():
                _print_wrapped(f"{heading}. {text}")
        else:
            print("Type a number from the list, h, r or q.")
    return False


def _ask(prompt: str) -> str:
    try:
        return input(prompt).strip().lower()
    except EOFError:
        return "q"


def _print_wrapped(text: str) -> None:
    print(textwrap.fill(printable(text), _WIDTH))


def _print_board(narrator: Commentator, game: Game, last_move: Move | None) -> None:
    """The board and each player's holes. The drawing's caption would give the next die away, so it is left out."""
    print("\n" + draw_text(game, last_move).rpartition("\n\n")[0] + "\n")
    for player, holes in enumerate(game.marbles):
        name = f"You ({player})" if player == narrator.you else narrator.name(player)
        print(f"{name}: {', '.join(hole_text(game.rules, hole) for hole in holes)}")


def _move_line(narrator: Commentator, game: Game, move: Move) -> str:
    return f"{capitalized(narrator.move(game, move))} [{holes_text(game.rules, move)}]"


def _print_numbers(columns: list[Column], rows: Iterable[tuple[Numbers, str]]) -> None:
    """A table with a row for each move: its numbers, and then its words."""
    headings = [printable(f"{column.player}: {column.heading}") for column in columns]
    print("   ", "  ".join(headings))
    for numbers, words in rows:
        figures = map(Column.figure, columns, numbers)
        print("   ", *(f"{figure:>{len(heading)}} " for figure, heading in zip(figures, headings, strict=True)), words)


def _print_step(review: Review, index: int, with_numbers: bool) -> None:
    step = review.steps[index]
    game, played, words = step.roll
    holes = f" [{holes_text(game.rules, played)}]" if played else ""
    print(f"{index + 1}. {words}{holes} {step.luck} {step.verdict}".rstrip())
    if with_numbers and len(step.grade.moves) > 1:
        rows = (
            (numbers, _move_line(review.narrator, game, move) + " (played)" * (move == played))
            for move, numbers in step.choices
        )
        _print_numbers(review.analysis.columns, rows)


def _print_summary(review: Review) -> None:
    print(f"\n{review.result}")
    _print_wrapped(review.legend)
    for player in review.players:
        total = review.analysis.totals[player]
        who = "You" if player == review.narrator.you else f"{review.narrator.name(player)}, {printable(total.name)}"
        lost = f"{points(total.error)} lost by mistakes in {counted(total.decisions, 'decision')}"
        print(f"{who}: {points(total.luck, signed=True)} points of luck, {lost}. {review.remark(player)}".rstrip())
        for index in review.costliest(player):
            print(f"  {review.summary(index)}. {review.steps[index].better}")
