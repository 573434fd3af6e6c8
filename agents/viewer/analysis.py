"""Grade a game: each roll's luck, each decision's cost and everyone's chances, in numbers and then in words."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aggravation_env import PASS, Move, Record, States
from aggravation_env.util.phrases import capitalized, joined
from aggravation_env.util.reporting import Reportable

from ..identity import Kinship, kinship
from .judge import Column, Judge, Numbers
from .words import Commentator, Roll, move_text, turn_text, your_seat

_NOTABLE_COST = 0.001  # with less, the two moves' chances may be printed alike
_COSTLIEST = 3  # moves listed for each player
_PARTS = {Kinship.NONE: "makes the same moves as", Kinship.SAME_RUN: "is from the run that played"}
LEGEND = (
    "A point is one percentage point of the chance of winning. Luck is what a roll gains over the average roll. A "
    "mistake loses points against the best move. Totals are sums over the game, so they can pass 100."
)


@dataclasses.dataclass(frozen=True)
class LegalMove:
    action: int
    text: str
    numbers: Numbers


@dataclasses.dataclass(frozen=True)
class Grade:
    """One roll, graded. Luck and cost are changes in the chance of winning of the side that rolled."""

    player: int
    text: str
    chances: list[float]  # each side's, after the move
    luck: float
    best: str | None  # None if there was no choice
    cost: float
    action: int  # or PASS, as is `best_action`
    best_action: int
    moves: list[LegalMove]

    @property
    def is_mistake(self) -> bool:
        return self.cost >= _NOTABLE_COST


@dataclasses.dataclass(frozen=True)
class Totals:
    name: str
    luck: float
    error: float
    decisions: int


@dataclasses.dataclass(frozen=True)
class Analysis(Reportable):
    """A graded game, as `replay --json` prints it."""

    judge: str
    winners: tuple[int, ...]
    totals: list[Totals]
    turns: list[Grade]
    columns: list[Column]
    studied: tuple[int, ...]


def _analyse(record: Record, judge: Judge) -> Analysis:
    grades, totals = _grades(record, judge) if record.turns else [], []
    for player, name in enumerate(record.players):
        own = [grade for grade in grades if grade.player == player]
        luck, error = sum(grade.luck for grade in own), sum(grade.cost for grade in own)
        totals.append(Totals(name, luck, error, sum(grade.best is not None for grade in own)))
    return Analysis(judge.name, record.final_position().winners, totals, grades, list(judge.columns), judge.studied)


def _grades(record: Record, judge: Judge) -> list[Grade]:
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


def points(chance: float, *, signed: bool = False) -> str:
    """A difference between chances in percentage points. What rounds to nothing has no sign."""
    text = f"{100 * chance:z.1f}"
    return f"+{text}" if signed and float(text) > 0 else text


class Step(NamedTuple):
    """One roll of a review."""

    roll: Roll
    grade: Grade
    move_words: dict[int, str]  # by legal action

    @property
    def luck(self) -> str:
        return f"Luck: {points(self.grade.luck, signed=True)} points."

    @property
    def verdict(self) -> str:
        """How good the move was; empty if there was no choice."""
        if self.grade.best is None:
            return ""
        if not self.grade.is_mistake:
            return "The best move." if self.grade.action == self.grade.best_action else "As good as the best move."
        return f"This cost {points(self.grade.cost)} points. {self.better}"

    @property
    def better(self) -> str:
        return f"Better: {self.move_words[self.grade.best_action]}."

    @property
    def choices(self) -> list[tuple[Move, Numbers]]:
        return list(zip(self.roll.game.legal_moves(), (legal.numbers for legal in self.grade.moves), strict=True))


class Review:
    """A record's analysis, and the same in words, for the browser and the terminal alike.

    Attributes:
        focus: Whose mistakes the reader has come for: the agent's if it played, else yours. Empty for anyone's.
        players: The order in which the players are shown: the focus first, then you, then the rest.
        grading: Who graded the moves, and what the reader must know of that.
    """

    def __init__(self, record: Record, judge: Judge, *, numbered: bool = False) -> None:
        self.record, self.judge = record, judge.of_game(record)
        self.analysis = analysis = _analyse(record, self.judge)
        self.narrator = narrator = Commentator(record.rules, your_seat(record), numbered=numbered)
        self.result = narrator.end(analysis.winners)
        self.steps = [
            Step(roll, grade, {move.action: narrator.move(roll.game, move) for move in roll.game.legal_moves()})
            for roll, grade in zip(narrator.rolls(record), analysis.turns, strict=True)
        ]
        seats = range(record.rules.players)
        self.focus = analysis.studied or tuple(seat for seat in seats if seat == narrator.you)
        self.players = sorted(seats, key=lambda seat: (seat not in self.focus, seat != narrator.you))
        self._self_graded = [seat for seat in seats if kinship(self.judge.grader, record.players[seat]) == Kinship.SAME]
        self.grading = " ".join([self.judge.credit, *self._caveats()])

    def _caveats(self) -> Iterator[str]:
        if self._self_graded:
            colours = joined(map(self.narrator.colour, self._self_graded))
            yield f"It played {colours} itself, and grades its own moves because no built-in player is stronger."
        agent, studied = self.judge.agent, self.analysis.studied
        if agent and not studied:
            yield f"{agent.name} was not found among the players of this game."
        elif agent and not self._self_graded:
            colours = joined(map(self.narrator.colour, studied))
            part = _PARTS.get(kinship(agent, self.record.players[studied[0]]), "played")
            yield f"The numbers of {agent.name}, which {part} {colours}, stand beside each move."

    def label(self, player: int) -> str:
        """A player by its colour and its name in the record."""
        played_by = self.narrator.colour(player) if player == self.narrator.you else self.record.players[player]
        return f"{capitalized(self.narrator.name(player))}, {played_by}"

    def costliest(self, player: int) -> list[int]:
        """The indices of a player's worst mistakes, the worst first."""
        grades = self.analysis.turns
        own = [index for index, grade in enumerate(grades) if grade.player == player and grade.is_mistake]
        return sorted(own, key=lambda index: -grades[index].cost)[:_COSTLIEST]

    def remark(self, player: int) -> str:
        """What stands in place of a player's mistakes if it made none; else empty."""
        if self.costliest(player):
            return ""
        return "No mistake, but it grades its own moves." if player in self._self_graded else "No mistake."

    def summary(self, index: int) -> str:
        """A mistake in one line."""
        _, grade, move_words = self.steps[index]
        return f"Roll {index + 1}, {points(grade.cost)} points: {move_words[grade.action]}"
