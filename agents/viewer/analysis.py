"""Grade a recorded game: each roll's luck, each decision's cost, and everyone's chances."""

from __future__ import annotations

import dataclasses

import numpy as np

from aggravation_env import PASS, Record, States
from aggravation_env.common.reportable import Reportable

from .judges import Column, Judge
from .notation import move_text, turn_text


@dataclasses.dataclass(frozen=True)
class LegalMove:
    action: int
    text: str
    numbers: list[float | None]  # one for each of the analysis's columns


@dataclasses.dataclass(frozen=True)
class Grade:
    """Luck and cost are in the chance of winning of the side that rolled."""

    player: int
    text: str
    chances: list[float]  # each side's, after the move
    luck: float
    best: str | None  # None if there was no choice
    cost: float
    action: int  # or PASS, as is `best_action`
    best_action: int
    moves: list[LegalMove]


@dataclasses.dataclass(frozen=True)
class Totals:
    name: str
    luck: float
    error: float
    decisions: int


@dataclasses.dataclass(frozen=True)
class Analysis(Reportable):
    judge: str
    winners: tuple[int, ...]
    totals: list[Totals]
    turns: list[Grade]
    columns: list[Column]


def _grades(record: Record, judge: Judge) -> list[Grade]:
    if not record.turns:
        return []
    rules, games = record.rules, [game for game, _ in record.positions()]
    states, numbers = States.of(games), judge.numbers(games)
    by_roll, found = judge.grader.roll_values(states), judge.grader.successor_values(states)
    actions = np.array([turn.move.action if turn.move else PASS for turn in record.turns])
    played, grades = np.flatnonzero(found.action == actions[found.parent]), []
    for index, (turn, game) in enumerate(zip(record.turns, games, strict=True)):
        side, best = turn.player % rules.sides, found.best[index]
        texts = {move.action: move_text(rules, move) for move in game.legal_moves()}
        grades.append(
            Grade(
                player=turn.player,
                text=turn_text(rules, turn),
                chances=found.values[played[index]].tolist(),
                luck=float(by_roll[index, turn.roll - 1, side] - by_roll[index, :, side].mean()),
                best=texts[found.action[best]] if len(texts) > 1 else None,
                cost=float(found.values[best, side] - found.values[played[index], side]),
                action=int(actions[index]),
                best_action=int(found.action[best]),
                moves=[LegalMove(action, text, numbers[index][action]) for action, text in texts.items()],
            )
        )
    return grades


def analyse(record: Record, judge: Judge) -> Analysis:
    grades = _grades(record, judge)
    totals = []
    for player, name in enumerate(record.players):
        own = [grade for grade in grades if grade.player == player]
        luck, error = sum(grade.luck for grade in own), sum(grade.cost for grade in own)
        totals.append(Totals(name, luck, error, sum(grade.best is not None for grade in own)))
    return Analysis(judge.name, record.final_position().winners, totals, grades, list(judge.columns))
