"""A person's games against opponents, for the terminal and the browser alike."""

from __future__ import annotations

import copy
import re
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aggravation_env import Game, LoadedPlayer, Move, Record, Rules, Turn, fill_seats, read_record
from aggravation_env.common.checks import whole_number

from .judges import Judge
from .words import YOU

_GAME_ID = re.compile(r"game-[0-9]{8}-[0-9]{6}-[0-9a-f]{6}")


class Hint(NamedTuple):
    move: Move
    chance: float
    numbers: list[float | None]  # one for each of the judge's columns


class Outcome(NamedTuple):
    winners: tuple[int, ...]
    rolls: int
    time: str  # of its last move


class HumanGame:
    """The game always waits for the person, or is over. Its record is saved after every move."""

    def __init__(
        self,
        rules: Rules,
        opponents: Sequence[LoadedPlayer],
        seat: int,
        seed: int | None,
        judge: Judge,
        folder: Path,
    ) -> None:
        self.rules, self.judge, self.seat = rules, judge, whole_number("seat", seat, 0, rules.players - 1)
        seated = fill_seats(opponents[0] if len(opponents) == 1 else opponents, rules)
        self._others = {(seat + offset) % rules.players: player for offset, player in enumerate(seated, start=1)}
        self.names = [self._others[player].name if player != seat else YOU for player in range(rules.players)]
        self._seed, self._folder = seed, folder
        self.outcomes: dict[str, Outcome] = {}  # of each game so far, by its id: the name of its record
        self.new_game()

    def new_game(self) -> None:
        path = self._folder / f"game-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.txt"
        self._go_on(Game(self.rules, self._seed), [], path)
        self._seed = None if self._seed is None else self._seed + 1

    def play(self, move: Move) -> None:
        """If the move is illegal, an opponent fails or the record cannot be saved, nothing changes."""
        game = copy.deepcopy(self.game)
        turn = Turn(game.player, game.roll, move)
        game.play(move)
        self._go_on(game, [*self.record.turns, turn], self.path)

    def _go_on(self, game: Game, turns: list[Turn], path: Path) -> None:
        while not game.winners and not (game.player == self.seat and game.legal_moves()):
            move = self._others[game.player].choose(game) if game.legal_moves() else None
            turns.append(Turn(game.player, game.roll, move))
            game.play(move) if move else game.pass_roll()
        record = Record(self.rules, self.names, turns)
        record.save(path, overwrite=True)
        self.game, self.record, self.path = game, record, path
        self.outcomes[path.stem] = Outcome(game.winners, len(turns), time.strftime("%H:%M"))
        self.token = secrets.token_hex(8)  # names this state, so that a request made for an earlier one is known

    def hints(self) -> list[Hint]:
        """The legal moves and the judge's chance of winning after each, best first."""
        numbers = self.judge.numbers([self.game])[0]
        hints = [
            Hint(move, self.judge.chance(numbers[move.action]), numbers[move.action])
            for move in self.game.legal_moves()
        ]
        return sorted(hints, key=lambda hint: (-hint.chance, -hint.move.action))

    def record_of(self, game_id: str) -> Record | None:
        """This game, or an earlier one in the same folder."""
        if game_id == self.path.stem:
            return self.record
        path = self._folder / f"{game_id}.txt"
        return read_record(path) if _GAME_ID.fullmatch(game_id) and path.is_file() else None
