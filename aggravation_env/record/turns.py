"""A record as its list of turns, which can be replayed and written as text."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..common.checks import InputError, whole_number
from ..common.files import PathLike, write_atomically
from ..common.stored_rules import stored_rules
from ..engine.layout import PASS
from ..engine.positions import complete_positions
from ..game import Game, Move
from ..rules import Rules
from ..states import illegal_action_error

FORMAT = 1
MAX_NAME = 1000


class Turn(NamedTuple):
    """One roll of a game.

    Attributes:
        player: Who rolled.
        roll: The die.
        move: The move made with it, or None for a pass.
    """

    player: int
    roll: int
    move: Move | None

    def __str__(self) -> str:
        move = self.move
        hit = f" hits {move.aggravates}" if move and move.aggravates is not None else ""
        return f"{self.player} rolls {self.roll}: " + (f"{move.source} to {move.target}{hit}" if move else "pass")


class Replay:
    """A game whose dice are dictated."""

    def __init__(self, rules: Rules) -> None:
        self.game, self.turns = Game(rules, seed=0), list[Turn]()

    def cast(self, player: int, roll: int) -> Game:
        game = self.game
        if game.winners:
            raise InputError("the game is already over")
        if self.turns and player != game.player:
            raise InputError(f"it is the turn of player {game.player}, not {player}")
        player = whole_number("The player", player, 0, game.rules.players - 1)
        game._record["player"], game._record["roll"] = player, whole_number("The roll", roll, 1, 6)
        complete_positions(game._shared.tables, game._record)
        return game

    def play(self, move: Move | None) -> None:
        turn = Turn(self.game.player, self.game.roll, move)
        if move:
            self.game.play(move)
        else:
            self.game.pass_roll()
        self.turns.append(turn)


@dataclasses.dataclass(frozen=True)
class Record:
    """A game from its first roll. `str(record)` is the text of its file.

    Args:
        rules: The rules.
        players: A name for each player.
        turns: Every roll, passes included.

    Raises:
        InputError: The number of names is wrong. The turns are checked when they are replayed.
    """

    rules: Rules
    players: Sequence[str]
    turns: Sequence[Turn]

    def __post_init__(self) -> None:
        if len(self.players) != self.rules.players:
            raise InputError(f"A record of {self.rules!r} needs {self.rules.players} names, not {len(self.players)}.")
        vars(self).update(players=tuple(str(name)[:MAX_NAME] for name in self.players), turns=tuple(self.turns))

    @classmethod
    def from_actions(
        cls, rules: Rules, players: Sequence[str], beginner: int, rolls: Iterable[int], actions: Iterable[int]
    ) -> Record:
        """The record of a game that is given as numbers.

        Args:
            rules: The rules.
            players: A name for each player.
            beginner: The player who cast the first die.
            rolls: Every die, in order.
            actions: For each die its action, or `PASS`.

        Raises:
            InputError: A die or an action is illegal, or their numbers differ.
        """
        replay, rolls, actions = Replay(rules), list(rolls), list(actions)
        if len(rolls) != len(actions):
            raise InputError(f"Each roll needs one action, but there are {len(rolls)} and {len(actions)}.")
        for number, (roll, action) in enumerate(zip(rolls, actions, strict=True)):
            game = replay.cast(replay.game.player if number else beginner, roll)
            options: dict[int, Move | None] = {move.action: move for move in game.legal_moves()} or {PASS: None}
            if (action := whole_number("An action", action, PASS)) not in options:
                raise illegal_action_error(game, action, f" for roll {number}")
            replay.play(options[action])
        return cls(rules, players, replay.turns)

    def positions(self) -> Iterator[tuple[Game, Move | None]]:
        """Each position with its die cast, and what was played there."""
        replay = Replay(self.rules)
        for turn in self.turns:
            yield replay.cast(turn.player, turn.roll).copy(len(replay.turns)), turn.move
            replay.play(turn.move)

    def final_position(self) -> Game:
        """The game after the last move. If it is unfinished, its die is arbitrary."""
        replay = Replay(self.rules)
        for turn in self.turns:
            replay.cast(turn.player, turn.roll)
            replay.play(turn.move)
        return replay.game

    def __str__(self) -> str:
        options = " ".join(f"{name}={str(value).lower()}" for name, value in stored_rules(self.rules).items())
        winners = self.final_position().winners
        lines = [
            f"aggravation record {FORMAT}",
            f"rules: {options}",
            *(f"player {player}: {_quoted(name)}" for player, name in enumerate(self.players)),
            *map(str, self.turns),
            "winners: " + " ".join(map(str, winners)) if winners else "unfinished",
        ]
        return "\n".join(lines) + "\n"

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the record as text to `path`, in one step.

        Raises:
            FileExistsError: The file exists, and `overwrite` is not set.
        """
        write_atomically(path, str(self), replace=overwrite)


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=not name.isprintable())
