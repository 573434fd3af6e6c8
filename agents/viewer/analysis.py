"""Grade a recorded game: each roll's luck, each decision's cost, and everyone's chances."""

from __future__ import annotations

import dataclasses

import numpy as np

from aggravation_env import (
    PASS,
    LoadedPlayer,
    Record,
    Rules,
    States,
    ValuePlayer,
    load_player,
    make_player,
    player_names,
)
from aggravation_env.common.champion_files import V2
from aggravation_env.common.reportable import Reportable

from ..evaluation.luck import require_values
from .words import describe_move, describe_turn

# Under these rules champion-v2 does not beat champion-v1: see docs/baselines.md.
_V1_IS_UNBEATEN = Rules(players=2)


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


def strongest_judge(rules: Rules) -> str:
    champion = "champion" if rules == _V1_IS_UNBEATEN else V2
    return next(name for name in ("perfect", champion, "race") if name in player_names(rules))


def judge_for(rules: Rules, depth: int | None = None, judge: str | LoadedPlayer | None = None) -> ValuePlayer:
    """The value player `judge`; by default the strongest built-in one that plays these rules."""
    if judge is not None:
        return require_values(load_player(judge, rules, depth=depth))
    name = strongest_judge(rules)
    # A depth is asked of whichever judge this turns out to be, so it holds for `perfect` too.
    values = require_values(make_player(name, rules)).values
    return ValuePlayer(values, rules, name=name, depth=depth or 0, thread_safe=True)


def _grades(record: Record, judge: ValuePlayer) -> list[Grade]:
    if not record.turns:
        return []
    rules, games = record.rules, [game for game, _ in record.positions()]
    states = States.of(games)
    by_roll, found = judge.roll_values(states), judge.successor_values(states)
    actions = np.array([turn.move.action if turn.move else PASS for turn in record.turns])
    played, grades = np.flatnonzero(found.action == actions[found.parent]), []
    for index, (turn, game) in enumerate(zip(record.turns, games, strict=True)):
        side, best = turn.player % rules.sides, found.best[index]
        moves = {move.action: move for move in game.legal_moves()}
        grades.append(
            Grade(
                player=turn.player,
                text=describe_turn(rules, turn),
                chances=found.values[played[index]].tolist(),
                luck=float(by_roll[index, turn.roll - 1, side] - by_roll[index, :, side].mean()),
                best=describe_move(rules, moves[found.action[best]]) if len(moves) > 1 else None,
                cost=float(found.values[best, side] - found.values[played[index], side]),
            )
        )
    return grades


def analyse(record: Record, judge: ValuePlayer) -> Analysis:
    grades = _grades(record, judge)
    totals = []
    for player, name in enumerate(record.players):
        own = [grade for grade in grades if grade.player == player]
        luck, error = sum(grade.luck for grade in own), sum(grade.cost for grade in own)
        totals.append(Totals(name, luck, error, sum(grade.best is not None for grade in own)))
    return Analysis(judge.name, record.final_position().winners, totals, grades)
