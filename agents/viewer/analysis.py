"""Who grades moves, and whose numbers are shown beside each legal move.

Grade a recorded game: each roll's luck, each decision's cost, and everyone's chances.

A graded game in words, for the browser and the terminal alike.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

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
    load_player,
    make_player,
    player_names,
)
from aggravation_env.formats.checkpoint import V2
from aggravation_env.util.reporting import Reportable

from ..evaluation.scoring import require_values
from .words import Narrator, Roll, move_text, turn_text

# Under these rules champion-v2 does not beat champion-v1: see docs/baselines.md.
_V1_IS_UNBEATEN = Rules(players=2)

Numbers = Callable[[States], np.ndarray]  # [n, actions]


@dataclasses.dataclass(frozen=True)
class Column:
    """A number for each legal move: the mover's `chance` after it, its `probability`, or a `score`."""

    player: str
    kind: str

    @property
    def heading(self) -> str:
        return "chance to win" if self.kind == "chance" else self.kind

    def figure(self, number: float | None) -> str:
        return "ruled out" if number is None else f"{number:z.4g}" if self.kind == "score" else f"{number:z.1%}"


@dataclasses.dataclass(frozen=True)
class Judge:
    """Luck, costs and chances are by the values of `grader`."""

    grader: ValuePlayer
    columns: dict[Column, Numbers]

    @property
    def name(self) -> str:
        return self.grader.name

    def numbers(self, games: list[Game]) -> list[dict[int, list[float | None]]]:
        """For each game and each legal action, a number from each column. JSON has no infinity, so that is None."""
        states = States.of(games)
        table = np.stack([numbers(states) for numbers in self.columns.values()], axis=-1)
        return [
            {
                move.action: [number if math.isfinite(number) else None for number in row[move.action].tolist()]
                for move in game.legal_moves()
            }
            for game, row in zip(games, table, strict=True)
        ]

    def chance(self, numbers: list[float | None]) -> float:
        """The grader's, of one move's numbers."""
        chance = numbers[list(self.columns).index(Column(self.name, "chance"))]
        assert chance is not None  # only a score can be infinite
        return chance

    def describe(self, numbers: list[float | None]) -> list[str]:
        """One move's numbers, in a line for each player. A lone player is not named."""
        said: dict[str, list[str]] = {}
        for column, number in zip(self.columns, numbers, strict=True):
            said.setdefault(column.player, []).append(f"{column.figure(number)} {column.heading}")
        return [(f"{player}: " if len(said) > 1 else "") + ", ".join(figures) for player, figures in said.items()]


def strongest_judge(rules: Rules) -> str:
    champion = "champion" if rules == _V1_IS_UNBEATEN else V2
    return next(name for name in ("perfect", champion, "race") if name in player_names(rules))


def judge_for(rules: Rules, depth: int | None = None, agent: LoadedPlayer | None = None) -> Judge:
    """The strongest built-in player, with `agent` beside it. An agent with values grades. `depth` is the grader's."""
    if isinstance(agent, ValuePlayer):
        grader, strongest = require_values(load_player(agent, rules, depth=depth)), _strongest(rules, None)
        if grader.source and grader.name == strongest.name:
            strongest.name += " (built in)"
        return Judge(grader, _chances(grader) | _chances(strongest))
    columns = {} if agent is None else _scores_and_probabilities(agent)
    grader = _strongest(rules, depth)
    return Judge(grader, columns | _chances(grader))


def _strongest(rules: Rules, depth: int | None) -> ValuePlayer:
    name = strongest_judge(rules)
    # A depth is asked of whichever player this turns out to be, so it holds for `perfect` too.
    values = require_values(make_player(name, rules)).values
    return ValuePlayer(values, rules, name=name, depth=depth or 0, thread_safe=True)


def _chances(player: ValuePlayer) -> dict[Column, Numbers]:
    return {Column(player.name, "chance"): player.action_values}


def _scores_and_probabilities(agent: LoadedPlayer) -> dict[Column, Numbers]:
    if agent.members != (agent,):
        raise InputError(f"{agent.name} is several players. Name one as the judge, such as {agent.members[0].name}.")
    offered = {"probability": agent.action_probabilities, "score": agent.action_scores}
    columns: dict[Column, Numbers] = {
        Column(agent.name, kind): numbers for kind, numbers in offered.items() if _can_answer(numbers, agent.rules)
    }
    if not columns:
        raise InputError(
            f"{agent.name} has no values, probabilities or scores to judge by: it only chooses moves. Use a run, a "
            "model that returns logits or Q-values, or an object with a values(states) or action_values(states) method."
        )
    return columns


def _can_answer(numbers: Numbers, rules: Rules) -> bool:
    try:
        numbers(States.of(Game(rules, seed=0)).before_roll().with_every_roll())
    except InputError:
        return False
    return True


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
