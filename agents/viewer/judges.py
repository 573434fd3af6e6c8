"""Who grades moves, and whose numbers are shown beside each legal move."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from aggravation_env import (
    Game,
    InputError,
    LoadedPlayer,
    Rules,
    States,
    ValuePlayer,
    load_player,
    make_player,
    player_names,
)
from aggravation_env.common.champion_files import V2

from ..evaluation.luck import require_values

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
