"""Moves by the numbers of their holes. Programs read these texts in JSON, so they do not change."""

from __future__ import annotations

from aggravation_env import Board, Move, Rules, Turn


def hole_text(rules: Rules, hole: int) -> str:
    board = Board(rules)
    if named := {0: "Base", 1: "Start", board.center: "the center"}.get(hole):
        return named
    return f"Home {hole}" if board.is_home(hole) else f"star {hole}" if hole in board.stars else str(hole)


def holes_text(rules: Rules, move: Move) -> str:
    return f"{hole_text(rules, move.source)} to {hole_text(rules, move.target)}"


def move_text(rules: Rules, move: Move) -> str:
    hit = "" if move.aggravates is None else f", aggravating player {move.aggravates}"
    return holes_text(rules, move) + hit


def turn_text(rules: Rules, turn: Turn) -> str:
    partner = f" for player {turn.move.owner}" if turn.move and turn.move.owner != turn.player else ""
    played = move_text(rules, turn.move) if turn.move else "no move"
    return f"Player {turn.player} rolls {turn.roll}{partner}: {played}."


def end_text(winners: tuple[int, ...]) -> str:
    if not winners:
        return "The game is unfinished."
    return f"Players {' and '.join(map(str, winners))} win." if len(winners) > 1 else f"Player {winners[0]} wins."
