"""Text for people. This module imports no engine, so the command line can use it at once."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aggravation_env import Move, Rules, Turn


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a name cannot drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def describe_move(rules: Rules, move: Move) -> str:
    from aggravation_env import Board

    board = Board(rules)

    def name(hole: int) -> str:
        if named := {0: "Base", 1: "Start", board.center: "the center"}.get(hole):
            return named
        return f"Home {hole}" if board.is_home(hole) else f"star {hole}" if hole in board.stars else str(hole)

    hit = "" if move.aggravates is None else f", aggravating player {move.aggravates}"
    return f"{name(move.source)} to {name(move.target)}{hit}"


def describe_turn(rules: Rules, turn: Turn) -> str:
    partner = f" for player {turn.move.owner}" if turn.move and turn.move.owner != turn.player else ""
    played = describe_move(rules, turn.move) if turn.move else "no move"
    return f"Player {turn.player} rolls {turn.roll}{partner}: {played}."


def describe_end(winners: tuple[int, ...]) -> str:
    if not winners:
        return "The game is unfinished."
    return f"Players {' and '.join(map(str, winners))} win." if len(winners) > 1 else f"Player {winners[0]} wins."
