"""Replay and play in the terminal."""

from __future__ import annotations

import shlex
import sys
import textwrap
from collections.abc import Iterable

from aggravation_env import Game, Move, draw_text
from aggravation_env.text import goal, hole_text, holes_text, how_to_play
from aggravation_env.util.phrases import capitalized, counted, joined

from ..text import printable
from .analysis import LEGEND, Review, points
from .human_game import HumanGame
from .judge import Column, Numbers
from .words import Commentator, game_log

_SIGNS = (
    "Digits are marbles. b Base, s Start, h Home, * star, @ center, + the last move. Each player numbers the holes "
    "from its own Start, which is 1."
)
_WIDTH = 100


def step_through(review: Review) -> None:
    """Print the review of a game: one roll at a time for a person, and everything at once into a pipe."""
    _print_wrapped(f"Players: {'; '.join(map(review.label, review.players))}. {review.narrator.teams()}")
    is_for_person, has_agent = sys.stdin.isatty(), len(review.analysis.columns) > 1
    if is_for_person or has_agent:
        _print_wrapped(" ".join(review.judge.meanings))
    if is_for_person:
        _print_wrapped(review.grading)
        _browse(review, review.record.final_position())
    else:
        for index in range(len(review.steps)):
            _print_step(review, index, with_numbers=has_agent)
        _print_board(review.narrator, review.record.final_position(), None)
    _print_summary(review)


def _browse(review: Review, final: Game) -> None:
    """Print the board after `shown` rolls and ask where to go next, until the person quits."""
    steps, focus, shown, remark = review.steps, review.focus, 0, ""
    games = [*(step.roll.game for step in steps), final]
    grades = enumerate(review.analysis.turns, start=1)
    mistakes = [at for at, grade in grades if grade.is_mistake and (not focus or grade.player in focus)]
    whose = f" by {joined(map(review.narrator.name, focus))}" if focus else ""
    choices = f"b: back, m: next mistake{whose}, a number: go there, q: quit"
    while True:
        _print_board(review.narrator, games[shown], steps[shown - 1].roll.move if shown else None)
        if shown:
            _print_step(review, shown - 1, with_numbers=True)
        else:
            _print_wrapped(_SIGNS)
        if remark:
            print(remark)
        targets = {"": shown + 1, "b": shown - 1}
        if mistakes:
            targets["m"] = next((at for at in mistakes if at > shown), mistakes[0])
        prompt = f"[{shown}/{len(steps)}] Enter: {'next' if shown < len(steps) else 'summary'}, {choices} > "
        while (answer := _ask(prompt)) not in (*targets, "q") and not answer.isdecimal():
            print("There is no mistake to go to." if answer == "m" else "That is none of the choices.")
        if answer == "q" or (shown == len(steps) and not answer):
            return
        remark = "There is no later mistake, so this is the first." * (answer == "m" and targets["m"] <= shown)
        shown = max(0, min(targets[answer] if answer in targets else int(answer[:9]), len(steps)))


def play_in_terminal(human: HumanGame) -> None:
    narrator = Commentator(human.rules, human.seat, numbered=True)
    _print_wrapped(f"You play the marbles marked {human.seat}. {goal(human.rules)} {narrator.teams()}")
    _print_wrapped(_SIGNS)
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
    _print_summary(Review(human.record, human.judge_for(human.rules), numbered=True))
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
            judge = human.judge_for(human.rules)
            _print_wrapped(" ".join([judge.credit, f"The first is {judge.pick}.", *judge.meanings]))
            _print_numbers(list(judge.columns), ((hint.numbers, lines[hint.move]) for hint in judge.hints(human.game)))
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
    print(textwrap.fill(printable(text), _WIDTH, break_long_words=False, break_on_hyphens=False))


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
    headings = [printable(f"{column.whose}: {column.heading}") for column in columns]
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
    _print_wrapped(f"{review.grading} {LEGEND}")
    for player in review.players:
        total = review.analysis.totals[player]
        who = printable(review.label(player))
        lost = f"{points(total.error)} lost by mistakes in {counted(total.decisions, 'decision')}"
        print(f"{who}: {points(total.luck, signed=True)} points of luck, {lost}. {review.remark(player)}".rstrip())
        for index in review.costliest(player):
            print(f"  {review.summary(index)}. {review.steps[index].better}")
