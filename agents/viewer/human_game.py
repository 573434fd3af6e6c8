"""A person's games against opponents: the one under way, and the earlier ones in its folder."""

from __future__ import annotations

import contextlib
import copy
import functools
import random
import re
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aggravation_env import (
    Game,
    InputError,
    LoadedPlayer,
    Move,
    Record,
    Rules,
    Turn,
    make_player,
    player_names,
    read_record,
)
from aggravation_env.formats.rules import stated_options
from aggravation_env.util.checks import whole_number

from ..identity import Kinship, kinship, without_depth
from ..text import as_flags
from .judge import Judge, strongest_player
from .words import YOU, your_seat

_GAME_ID = re.compile(r"game-[0-9]{8}-[0-9]{6}-[0-9a-f]{6}")
MOST_LISTED = 100  # earlier games. Each is read by replaying it


class SavedGame(NamedTuple):
    """What a list of earlier games needs of one. Its `record` has the rules and the names, and no turns."""

    id: str
    record: Record
    winners: tuple[int, ...]
    moves: int  # the person's


class HumanGame:
    """The game under way, which always waits for the person or is over. Its record is saved after every move.

    `opponents` has a player for each seat to the left of the person's `seat`. They, and the `rules`, are those of
    every new game. A game that is taken up again brings its own.
    """

    def __init__(
        self, rules: Rules, opponents: Sequence[LoadedPlayer], seat: int, seed: int | None, judge: Judge, folder: Path
    ) -> None:
        seat = whole_number("seat", seat, 0, rules.players - 1)
        self._opponents = {(seat + offset) % rules.players: player for offset, player in enumerate(opponents, start=1)}
        self._rules, self._judge, self._seed, self._folder = rules, judge, seed, folder
        self.new_game()

    @property
    def rules(self) -> Rules:
        return self.record.rules

    @property
    def seat(self) -> int:
        return next(seat for seat in range(self.rules.players) if seat not in self._others)

    def judge_for(self, rules: Rules) -> Judge:
        return self._judge if rules == self._rules else Judge(strongest_player(rules))

    def new_game(self) -> None:
        self._go_on(Game(self._rules, self._seed), [], self._opponents, self._new_path())
        self._next_seed()

    def play(self, move: Move) -> None:
        """Play the person's move. If it is illegal, an opponent fails or the record is not saved, nothing changes."""
        game = copy.deepcopy(self.game)
        turn = Turn(game.player, game.roll, move)
        game.play(move)
        self._go_on(game, [*self.record.turns, turn], self._others, self._path_after(self.record, self.path))

    def take_up(self, game_id: str, record: Record) -> None:
        """Go on with an unfinished game that has no obstacle. A record lacks the waiting die, which is cast anew."""
        last, loaded = record.final_position(), self._loaded_for(record)
        others = {
            seat: loaded.get(name) or make_player(name, record.rules, self._seed)
            for seat, name in enumerate(record.players)
            if name != YOU
        }
        roll = random.Random(self._seed).randint(1, 6)
        game = Game.from_position(record.rules, last.marbles, last.player, roll, self._seed)
        self._go_on(game, list(record.turns), others, self._path_after(record, self._folder / f"{game_id}.txt"))
        self._next_seed()

    def obstacle_to(self, record: Record) -> str:
        """Why its game cannot be taken up; empty if it can. A name in a record never loads a file or a module."""
        if (seat := your_seat(record)) is None:
            return f'It cannot be taken up, since its record does not have just one player called "{YOU}".'
        names = [*record.players[seat + 1 :], *record.players[:seat]]
        loaded, built_in = self._loaded_for(record), player_names(record.rules)
        if all(name in loaded or without_depth(name) in built_in for name in names):
            return ""
        opponents = names[0] if len(set(names)) == 1 else "+".join(names)
        flags = as_flags(stated_options(record.rules) | {"opponents": opponents, "record": self._folder})
        return f"To go on with it, start again, adding any flags that its opponents had: aggravation play --web {flags}"

    def record_of(self, game_id: str) -> Record | None:
        """This game, or an earlier one in the same folder."""
        if game_id == self.path.stem:
            return self.record
        path = self._folder / f"{game_id}.txt"
        return read_record(path) if _GAME_ID.fullmatch(game_id) and path.is_file() else None

    def earlier_games(self) -> list[SavedGame]:
        """The last other games of the folder in which the person has moved, the newest first."""
        paths = [path for path in self._folder.glob("*.txt") if _GAME_ID.fullmatch(path.stem) and path != self.path]
        found = []
        for path in sorted(paths, reverse=True):
            with contextlib.suppress(InputError, OSError):  # a damaged record has no game to offer
                status = path.stat()
                if (game := _saved(path, status.st_mtime_ns, status.st_size)).moves:
                    found.append(game)
            if len(found) == MOST_LISTED:
                break
        return found

    def _loaded_for(self, record: Record) -> dict[str, LoadedPlayer]:
        fitting = [player for player in self._opponents.values() if player.rules == record.rules]
        return {name: one for name in record.players for one in fitting if kinship(one, name) == Kinship.SAME}

    def _next_seed(self) -> None:
        self._seed = None if self._seed is None else self._seed + 1

    def _new_path(self) -> Path:
        return self._folder / f"game-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.txt"

    def _path_after(self, record: Record, path: Path) -> Path:
        """Where a game goes on. A file with more than `record`, as comments or another server's moves, is kept."""
        return self._new_path() if path.exists() and path.read_bytes() != str(record).encode() else path

    def _go_on(self, game: Game, turns: list[Turn], others: dict[int, LoadedPlayer], path: Path) -> None:
        """Play `game` up to the person's next move, save it, and only then make it the game under way."""
        while not game.winners and (game.player in others or not game.legal_moves()):
            move = others[game.player].choose(game) if game.legal_moves() else None
            turns.append(Turn(game.player, game.roll, move))
            game.play(move) if move else game.pass_roll()
        names = [others[seat].name if seat in others else YOU for seat in range(game.rules.players)]
        record = Record(game.rules, names, turns)
        record.save(path, overwrite=True)
        self.game, self.record, self.path, self._others = game, record, path, others
        self.token = secrets.token_hex(8)  # names this state, so that a request made for an earlier one is known


@functools.lru_cache(maxsize=4096)
def _saved(path: Path, *version: int) -> SavedGame:
    """The `version` of the file only keys the cache."""
    record = read_record(path)
    moves = sum(turn.move is not None and record.players[turn.player] == YOU for turn in record.turns)
    return SavedGame(path.stem, Record(record.rules, record.players, []), record.final_position().winners, moves)
