"""A graded game in words, for the browser and the terminal alike."""

from __future__ import annotations

import dataclasses

from aggravation_env import Move, Record

from .analysis import Analysis, Grade
from .words import Narrator, Roll

_NOTABLE_COST = 0.001  # with less, the two moves' chances may be printed alike
_COSTLIEST = 3  # moves listed for each player


def points(chance: float, *, signed: bool = False) -> str:
    """A difference between chances in percentage points. What rounds to nothing has no sign."""
    text = f"{100 * chance:z.1f}"
    return f"+{text}" if signed and float(text) > 0 else text


@dataclasses.dataclass(frozen=True)
class Option:
    """A legal move, with a figure for each of the analysis's columns."""

    move: Move
    words: str
    figures: list[str]
    is_top: list[bool]  # for each column, whether no move has more


@dataclasses.dataclass(frozen=True)
class Step:
    roll: Roll
    grade: Grade
    options: list[Option]

    @property
    def is_mistake(self) -> bool:
        return self.grade.cost >= _NOTABLE_COST

    @property
    def luck(self) -> str:
        return f"Luck: {points(self.grade.luck, signed=True)} points."

    @property
    def verdict(self) -> str:
        """Empty if there was no choice."""
        if self.grade.best is None:
            return ""
        if not self.is_mistake:
            return "The best move." if self.grade.action == self.grade.best_action else "As good as the best move."
        return f"This cost {points(self.grade.cost)} points. {self.better}"

    @property
    def better(self) -> str:
        return f"Better: {self.words_for(self.grade.best_action)}."

    def words_for(self, action: int) -> str:
        return next(option.words for option in self.options if option.move.action == action)


class Review:
    def __init__(self, record: Record, analysis: Analysis, narrator: Narrator) -> None:
        self.analysis, self.narrator = analysis, narrator
        self.steps = [
            Step(roll, grade, self._options(roll, grade))
            for roll, grade in zip(narrator.rolls(record), analysis.turns, strict=True)
        ]
        studied = {column.player for column in analysis.columns[:-1]}  # the last is the built-in player's
        by_interest = sorted(range(record.rules.players), key=lambda player: record.players[player] not in studied)
        self.players = narrator.yours_first(by_interest)

    def _options(self, roll: Roll, grade: Grade) -> list[Option]:
        columns = self.analysis.columns
        by_column = zip(*(legal.numbers for legal in grade.moves), strict=True)
        tops = [max((number for number in numbers if number is not None), default=None) for numbers in by_column]
        return [
            Option(
                move,
                self.narrator.move(roll.game, move),
                [column.figure(number) for column, number in zip(columns, legal.numbers, strict=True)],
                [number == top for number, top in zip(legal.numbers, tops, strict=True)],
            )
            for move, legal in zip(roll.game.legal_moves(), grade.moves, strict=True)
        ]

    def costliest(self, player: int) -> list[int]:
        """The indices of a player's worst mistakes, the worst first."""
        own = [index for index, step in enumerate(self.steps) if step.grade.player == player and step.is_mistake]
        return sorted(own, key=lambda index: -self.steps[index].grade.cost)[:_COSTLIEST]

    def remark(self, player: int) -> str:
        """Empty unless the player has no mistake."""
        if self.costliest(player):
            return ""
        is_grader = self.analysis.totals[player].name == self.analysis.judge
        return "No mistake, but it grades its own moves." if is_grader else "No mistake."

    def summary(self, index: int) -> str:
        """A mistake in one line."""
        step = self.steps[index]
        return f"Roll {index + 1}, {points(step.grade.cost)} points: {step.words_for(step.grade.action)}"

    @property
    def result(self) -> str:
        return self.narrator.end(self.analysis.winners)

    @property
    def legend(self) -> str:
        return (
            f"Judged by {self.analysis.judge}. A point is one percentage point of the chance of winning. Luck is what "
            "a roll gains over the average roll. A mistake loses points against the best move. Totals are sums over "
            "the game, so they can pass 100."
        )
