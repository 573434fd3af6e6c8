"""Grade a recorded game: each roll's luck, each decision's cost, and everyone's chances."""

from __future__ import annotations

import dataclasses

import numpy as np

from aggravation_env import Record, Rules
from aggravation_env.engine.layout import GAME, NO_ACTION
from aggravation_env.lookahead import ValuePlayer, options_in, roll_values
from aggravation_env.players.champion import champion_values, has_champion

from ..evaluation.race import RaceEstimate
from ..evaluation.results import Reportable
from ..solver.solution import solve
from .words import describe_move, describe_turn


@dataclasses.dataclass(frozen=True)
class Grade:
    """Luck and cost are in the chance of winning of the side that rolled."""

    player: int
    text: str
    chances: list[float]  # each side's, after the move
    luck: float
    best: str | None  # None if there was no choice
    cost: float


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


def judge_for(rules: Rules, depth: int = 0) -> ValuePlayer:
    """`perfect` where the game is quick to solve, `champion` where it fits, and else the race estimate."""
    if rules.players == 2 and rules.marbles <= 2:
        estimator = solve(rules, progress=True)._estimator
    else:
        estimator = champion_values(rules) if has_champion(rules) else RaceEstimate(rules)
    return ValuePlayer(f"{estimator.name}@{depth}" if depth else estimator.name, estimator, depth)


def analyse(record: Record, judge: ValuePlayer) -> Analysis:
    rules, positions = record.rules, [game for game, _ in record.positions()]
    games = np.frombuffer(bytearray().join(game._bytes for game in positions), GAME)
    by_roll, options = (
        roll_values(judge._estimator, games, judge.depth),
        options_in(judge._estimator, games, judge.depth),
    )
    played = options.child_of(np.array([turn.move.action if turn.move else NO_ACTION for turn in record.turns], int))
    grades = []
    for index, (turn, game) in enumerate(zip(record.turns, positions, strict=True)):
        side, best = turn.player % rules.sides, options.best[index]
        had_choice = options.starts[index + 1] - options.starts[index] > 1
        grades.append(
            Grade(
                player=turn.player,
                text=describe_turn(rules, turn),
                chances=options.values[played[index]].tolist(),
                luck=float(by_roll[index, turn.roll - 1, side] - by_roll[index, :, side].mean()),
                best=describe_move(rules, game._move(int(options.actions[best]))) if had_choice else None,
                cost=float(options.values[best, side] - options.values[played[index], side]),
            )
        )
    totals = []
    for player, name in enumerate(record.players):
        own = [grade for grade in grades if grade.player == player]
        luck, error = sum(grade.luck for grade in own), sum(grade.cost for grade in own)
        totals.append(Totals(name, luck, error, sum(grade.best is not None for grade in own)))
    return Analysis(judge.name, record.final_position().winners, totals, grades)
