"""Who grades a game's moves, and whose numbers stand beside each legal move."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aggravation_env import (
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
from aggravation_env.formats.checkpoint import V1
from aggravation_env.formats.model import split_depth

from ..evaluation.grading import strongest_name
from ..identity import is_built_in, kinship, require_one_player, without_depth
from .words import YOU

Numbers = list[float | None]  # of one move: one for each column. None is minus infinity, which JSON lacks

_MEANINGS = {
    "chance": "Chance to win: that of the mover's side, after the move.",
    "probability": "Probability: how often {} picks the move when it samples. Otherwise it plays the likeliest.",
    "score": "Score: the raw output by which {} ranks the moves, such as a logit or a Q-value. It prefers the highest.",
}


def strongest_player(rules: Rules) -> ValuePlayer:
    """The strongest built-in player that values positions under `rules`."""
    name = strongest_name(rules)
    player = make_player("champion" if name == V1 else name, rules)
    assert isinstance(player, ValuePlayer)
    return player


def _in_a_sentence(name: str) -> str:
    return "perfect play" if without_depth(name) == "perfect" else name


@dataclasses.dataclass(frozen=True)
class Column:
    """One player's number for each legal move: the mover's "chance" after it, its "probability", or a "score"."""

    player: str
    kind: str

    @property
    def whose(self) -> str:
        return _in_a_sentence(self.player)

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
        studied: The agent's seats in the game that is judged.
        grader: The player by whose values luck and costs are measured, searching `depth` rolls ahead. That is the
            agent if it has values and did not play, since it would find no fault with its own moves.
        credit: The sentence that says who grades.
        pick: What the move is called that the grader prefers. Only the strongest player's is the best.
        columns: For each column, the function that gives its numbers [n, actions].
        meanings: A sentence on each kind of column.
    """

    def __init__(
        self,
        built_in: ValuePlayer,
        agent: LoadedPlayer | None = None,
        depth: int | None = None,
        studied: tuple[int, ...] = (),
    ) -> None:
        self.agent, self.studied, self._built_in, self._depth = agent, studied, built_in, depth
        if isinstance(agent, ValuePlayer) and (not studied or kinship(built_in, agent.name)):
            grader = agent = load_player(agent, depth=depth)
        elif depth:  # by its values, since `perfect` itself refuses to search
            grader = built_in = ValuePlayer(built_in.values, built_in.rules, name=built_in.name, depth=depth)
        else:
            grader = built_in
        assert isinstance(grader, ValuePlayer)
        self.grader, self.name, called = grader, grader.name, _in_a_sentence(grader.name)
        is_strongest = bool(kinship(built_in, grader.name))
        needs_introduction = is_strongest and called == grader.name
        self.pick = "best" if is_strongest else f"the pick of {called}"
        self.credit = f"Moves are graded by {called}{', the strongest built-in player' * needs_introduction}."
        self.columns = _columns_of(agent) if agent else {}
        self.columns[Column(built_in.name, "chance")] = built_in.action_values
        self.meanings = list(dict.fromkeys(_MEANINGS[column.kind].format(column.player) for column in self.columns))

    def of_game(self, record: Record) -> Judge:
        """The judge for the game of a `record`, in which the agent may have played."""
        return Judge(self._built_in, self.agent, self._depth, _seats_of(self.agent, record)) if self.agent else self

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
            said.setdefault(column.whose, []).append(f"{column.figure(number)} {column.heading}")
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


def _seats_of(agent: LoadedPlayer, record: Record) -> tuple[int, ...]:
    """The seats whose names come nearest to it. If it was copied or renamed: those whose every choice is its own."""
    kinships = [kinship(agent, name) for name in record.players]
    if any(kinships) or is_built_in(agent):
        return tuple(seat for seat, found in enumerate(kinships) if found and found == max(kinships))
    choices: dict[int, list[tuple[Game, int]]] = {}
    for game, move in record.positions():
        if move and len(game.legal_moves()) > 1:
            choices.setdefault(game.player, []).append((game, move.action))
    return tuple(seat for seat in sorted(choices) if _would_choose(agent, record.players[seat], choices[seat]))


def _would_choose(agent: LoadedPlayer, name: str, choices: list[tuple[Game, int]]) -> bool:
    """Whether it makes all the `choices` of the player of that `name`, when it searches as deep."""
    stem, depth = split_depth(name)
    if stem in (YOU, *player_names()):
        return False
    if isinstance(agent, ValuePlayer):
        with contextlib.suppress(InputError):  # the number in the name is no depth
            agent = load_player(agent, depth=depth or 0)
    games, actions = zip(*choices, strict=True)
    return tuple(agent.act(States.of(games))) == actions
