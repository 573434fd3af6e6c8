"""Replay and play in the terminal."""

from __future__ import annotations

import sys

from aggravation_env import Record, draw_text

from .analysis import Analysis, Grade, analyse
from .human_game import HumanGame
from .words import describe_end, describe_move, describe_turn, printable

_NOTABLE_COST = 0.0005
_LEGEND = "Digits are marbles. b Base, s Start, h Home, * star, @ center, + the last move."


def _ask(prompt: str) -> str:
    try:
        return input(prompt).strip().lower()
    except EOFError:
        return "q"


def _comment(grade: Grade) -> str:
    mistake = f" Best was {grade.best}; this cost {grade.cost:.1%}." if grade.cost >= _NOTABLE_COST else ""
    return f"{grade.text} Luck {grade.luck:+.1%}.{mistake}"


def _print_totals(analysis: Analysis) -> None:
    print(f"{describe_end(analysis.winners)} In chance of winning, as {analysis.judge} judges it:")
    for player, total in enumerate(analysis.totals):
        figures = f"luck {total.luck:+.1%}, error {total.error:.1%} in {total.decisions} decisions"
        print(f"  player {player} ({printable(total.name)}): {figures}")


def step_through(record: Record, analysis: Analysis) -> None:
    """One roll at a time for a person; everything at once into a pipe."""
    games = [*(game for game, _ in record.positions()), record.final_position()]
    if not sys.stdin.isatty():
        print(
            *(f"{number}. {_comment(grade)}" for number, grade in enumerate(analysis.turns, start=1)),
            sep="\n",
        )
        print(f"\n{games[-1]}")
    shown = 0
    while sys.stdin.isatty():
        print("\n" + draw_text(games[shown], record.turns[shown - 1].move if shown else None))
        print(_comment(analysis.turns[shown - 1]) if shown else _LEGEND)
        answer = _ask(f"[{shown}/{len(record.turns)}] Enter: next, b: back, a number: go there, q: quit > ")
        if answer == "q" or (shown == len(record.turns) and not answer):
            break
        wanted = int(answer[:9]) if answer.isdecimal() else shown - 1 if answer == "b" else shown + 1
        shown = max(0, min(wanted, len(record.turns)))
    _print_totals(analysis)


def play_in_terminal(human: HumanGame) -> None:
    print(f"You are player {human.seat}. {_LEGEND}")
    told = 0
    while True:
        turns = human.record.turns
        print("", *(describe_turn(human.rules, turn) for turn in turns[told:]), "", sep="\n")
        told = len(turns)
        print(draw_text(human.game, next((turn.move for turn in reversed(turns) if turn.move), None)))
        if human.game.winners or not _take_turn(human):
            break
    analysis = analyse(human.record, human.judge)
    _print_totals(analysis)
    own = sorted((grade for grade in analysis.turns if grade.player == human.seat), key=lambda grade: -grade.cost)
    for grade in (grade for grade in own[:3] if grade.cost >= _NOTABLE_COST):
        print(_comment(grade))
    print(f"To review the game: aggravation replay {human.path}")


def _take_turn(human: HumanGame) -> bool:
    """Ask until the person moves. Returns False if they quit."""
    moves = {str(number): move for number, move in enumerate(human.game.legal_moves(), start=1)}
    for number, move in moves.items():
        print(f"  {number}) {describe_move(human.rules, move)}")
    while (answer := _ask("Your move (its number), h: hint, q: quit > ")) not in ("q", "quit"):
        if answer in moves or (not answer and len(moves) == 1):
            human.play(moves[answer or "1"])
            return True
        if answer in ("h", "hint"):
            for move, chance in human.hint().items():
                print(f"  {chance:6.1%} after {describe_move(human.rules, move)}")
        else:
            print(f"Type a number from 1 to {len(moves)}, h or q.")
    return False
