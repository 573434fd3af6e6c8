"""Grade a game: each roll's luck, each decision's cost and everyone's chances, in numbers and then in words."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aggravation_env import (
    PASS,
    Game,
    InputError,
    LoadedPlayer,
    Move,
    Record,
    Rules,
    States,
    ValuePlayer,
    make_player,
)
from aggravation_env.formats.checkpoint import V1
from aggravation_env.util.reporting import Reportable

from ..evaluation.grading import strongest_name
from ..identity import require_one_player
from .words import Commentator, Roll, move_text, turn_text

_NOTABLE_COST = 0.001  # with less, the two moves' chances may be printed alike
_COSTLIEST = 3  # moves listed for each player

Numbers = list[float | None]  # of one move: one for each column. None is minus infinity, which JSON lacks


def strongest_player(rules: Rules) -> ValuePlayer:
    """The strongest built-in player that values positions under `rules`."""
    name = strongest_name(rules)
    player = make_player("champion" if name == V1 else name, rules)
    assert isinstance(player, ValuePlayer)
    return player


@dataclasses.dataclass(frozen=True)
class Column:
    """One player's number for each legal move: the mover's "chance" after it, its "probability", or a "score"."""

    player: str
    kind: str

    @property
    def heading(self) -> str:
        return "chance to win" if self.kind == "chance" else self.kind

    def figure(self, number: float | None) -> str:
        return "ruled out" if number is None else f"{number:z.4g}" if self.kind == "score" else f"{number:z.1%}"


class Hint(NamedTuple):
    move: Move
    chance: float  # the grader's
    numbers: Numbers


class Judge:
    """Gives each legal move the numbers of a user's `agent`, if there is one, and of a `built_in` player.

    Attributes:
        grader: The player by whose values luck and costs are measured: the agent if it has values, else `built_in`.
        columns: For each column, the function that gives its numbers [n, actions].
    """

    def __init__(self, built_in: ValuePlayer, agent: LoadedPlayer | None = None) -> None:
        self.grader = agent if isinstance(agent, ValuePlayer) else built_in
        self.name = self.grader.name
        self.columns = _columns_of(agent) if agent else {}
        self.columns[Column(built_in.name, "chance")] = built_in.action_values

    def numbers(self, games: list[Game]) -> list[dict[int, Numbers]]:
        """For each game, the numbers of each legal action."""
        states = States.of(games)
        table = np.stack([numbers(states) for numbers in self.columns.values()], axis=-1)
        return [
            {
                move.action: [number if math.isfinite(number) else None for number in row[move.action].tolist()]
                for move in game.legal_moves()
            }
            for game, row in zip(games, table, strict=True)
        ]

    def hints(self, game: Game) -> list[Hint]:
        """The legal moves, the grader's best first."""
        numbers, own = self.numbers([game])[0], list(self.columns).index(Column(self.name, "chance"))
        hints = [Hint(move, numbers[move.action][own] or 0.0, numbers[move.action]) for move in game.legal_moves()]
        return sorted(hints, key=lambda hint: (-hint.chance, -hint.move.action))

    def describe(self, numbers: Numbers) -> list[str]:
        """One move's numbers, in a line for each player. A lone player is not named."""
        said: dict[str, list[str]] = {}
        for column, number in zip(self.columns, numbers, strict=True):
            said.setdefault(column.player, []).append(f"{column.figure(number)} {column.heading}")
        return [(f"{player}: " if len(said) > 1 else "") + ", ".join(figures) for player, figures in said.items()]


def _columns_of(agent: LoadedPlayer) -> dict[Column, Callable[[States], np.ndarray]]:
    if isinstance(agent, ValuePlayer):
        return {Column(agent.name, "chance"): agent.action_values}
    require_one_player(agent, "Name one as the judge")
    columns: dict[Column, Callable[[States], np.ndarray]] = {}
    opening = States.of(Game(agent.rules, seed=0)).before_roll().with_every_roll()
    for kind, numbers in ("probability", agent.action_probabilities), ("score", agent.action_scores):
        with contextlib.suppress(InputError):  # a player's way to say that it has none. A crash is a PlayerError
            numbers(opening)
            columns[Column(agent.name, kind)] = numbers
    if not columns:
        raise InputError(
            f"{agent.name} has no values, probabilities or scores to judge by: it only chooses moves. Use a run, a "
            "model that returns logits or Q-values, or an object with a values(states) or action_values(states) method."
        )
    return columns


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


def analyse(record: Record, judge: Judge) -> Analysis:
    grades, totals = _grades(record, judge) if record.turns else [], []
    for player, name in enumerate(record.players):
        own = [grade for grade in grades if grade.player == player]
        luck, error = sum(grade.luck for grade in own), sum(grade.cost for grade in own)
        totals.append(Totals(name, luck, error, sum(grade.best is not None for grade in own)))
    return Analysis(judge.name, record.final_position().winners, totals, grades, list(judge.columns))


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
    """An analysis in words, for the browser and the terminal alike.

    Attributes:
        players: The order in which the players' totals are shown: you, then the agent that is studied, then the rest.
    """

    def __init__(self, record: Record, analysis: Analysis, narrator: Commentator) -> None:
        self.analysis, self.narrator, self.result = analysis, narrator, narrator.end(analysis.winners)
        self.steps = [
            Step(roll, grade, {move.action: narrator.move(roll.game, move) for move in roll.game.legal_moves()})
            for roll, grade in zip(narrator.rolls(record), analysis.turns, strict=True)
        ]
        studied = {column.player for column in analysis.columns[:-1]}  # the last is the built-in player's
        by_interest = sorted(range(record.rules.players), key=lambda player: record.players[player] not in studied)
        self.players = narrator.yours_first(by_interest)
        self.legend = (
            f"Judged by {analysis.judge}. A point is one percentage point of the chance of winning. Luck is what "
            "a roll gains over the average roll. A mistake loses points against the best move. Totals are sums over "
            "the game, so they can pass 100."
        )

    def costliest(self, player: int) -> list[int]:
        """The indices of a player's worst mistakes, the worst first."""
        grades = self.analysis.turns
        own = [index for index, grade in enumerate(grades) if grade.player == player and grade.is_mistake]
        return sorted(own, key=lambda index: -grades[index].cost)[:_COSTLIEST]

    def remark(self, player: int) -> str:
        """What stands in place of a player's mistakes if it made none; else empty."""
        if self.costliest(player):
            return ""
        is_grader = self.analysis.totals[player].name == self.analysis.judge
        return "No mistake, but it grades its own moves." if is_grader else "No mistake."

    def summary(self, index: int) -> str:
        """A mistake in one line."""
        _, grade, move_words = self.steps[index]
        return f"Roll {index + 1}, {points(grade.cost)} points: {move_words[grade.action]}"
