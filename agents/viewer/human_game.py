"""A person's games against opponents, and the log that tells them, for the terminal and the browser alike."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import re
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aggravation_env import Game, LoadedPlayer, Move, Record, Rules, Turn, read_record
from aggravation_env.util.checks import whole_number
from aggravation_env.util.phrases import counted, joined

from .analysis import Judge
from .words import YOU, Commentator, Roll

_GAME_ID = re.compile(r"game-[0-9]{8}-[0-9]{6}-[0-9a-f]{6}")


class Outcome(NamedTuple):
    winners: tuple[int, ...]
    rolls: int
    time: str  # of its last move


class HumanGame:
    """The game under way, which always waits for the person or is over. Its record is saved after every move.

    `opponents` has a player for each seat to the left of the person's `seat`.
    """

    def __init__(
        self, rules: Rules, opponents: Sequence[LoadedPlayer], seat: int, seed: int | None, judge: Judge, folder: Path
    ) -> None:
        self.rules, self.judge, self.seat = rules, judge, whole_number("seat", seat, 0, rules.players - 1)
        self._others = {(seat + offset) % rules.players: player for offset, player in enumerate(opponents, start=1)}
        self.names = [self._others[player].name if player != seat else YOU for player in range(rules.players)]
        self._seed, self._folder = seed, folder
        self.outcomes: dict[str, Outcome] = {}  # of each game so far, by its id: the name of its record
        self.new_game()

    def new_game(self) -> None:
        path = self._folder / f"game-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.txt"
        self._go_on(Game(self.rules, self._seed), [], path)
        self._seed = None if self._seed is None else self._seed + 1

    def play(self, move: Move) -> None:
        """Play the person's move. If it is illegal, an opponent fails or the record is not saved, nothing changes."""
        game = copy.deepcopy(self.game)
        turn = Turn(game.player, game.roll, move)
        game.play(move)
        self._go_on(game, [*self.record.turns, turn], self.path)

    def _go_on(self, game: Game, turns: list[Turn], path: Path) -> None:
        """Play `game` up to the person's next move, save it, and only then make it the game under way."""
        while not game.winners and not (game.player == self.seat and game.legal_moves()):
            move = self._others[game.player].choose(game) if game.legal_moves() else None
            turns.append(Turn(game.player, game.roll, move))
            game.play(move) if move else game.pass_roll()
        record = Record(self.rules, self.names, turns)
        record.save(path, overwrite=True)
        self.game, self.record, self.path = game, record, path
        self.outcomes[path.stem] = Outcome(game.winners, len(turns), time.strftime("%H:%M"))
        self.token = secrets.token_hex(8)  # names this state, so that a request made for an earlier one is known

    def record_of(self, game_id: str) -> Record | None:
        """This game, or an earlier one in the same folder."""
        if game_id == self.path.stem:
            return self.record
        path = self._folder / f"{game_id}.txt"
        return read_record(path) if _GAME_ID.fullmatch(game_id) and path.is_file() else None


@dataclasses.dataclass(frozen=True)
class Entry:
    """One move, or all the passes between two moves."""

    last: int  # the index of its last roll
    kind: str  # move, hit, hit-on-you (or on your team), or passes
    words: str
    folded: list[str]  # each pass, if there are several


@dataclasses.dataclass(frozen=True)
class GameLog:
    entries: list[Entry]
    first_new: int  # the index of the first roll after your last move
    notices: list[str]  # what you must not miss
    prompt: str  # your roll, or the result


def game_log(narrator: Commentator, rolls: list[Roll], game: Game) -> GameLog:
    """The log of `rolls`, after which `game` is the position: your turn, or the end."""
    entries = []
    for are_moves, group in itertools.groupby(enumerate(rolls), key=lambda pair: pair[1].move is not None):
        run = dict(group)
        if are_moves:
            entries += [Entry(index, _kind(narrator, roll), roll.words, []) for index, roll in run.items()]
        else:
            entries.append(_passes(narrator, max(run), list(run.values())))
    yours = [index for index, roll in enumerate(rolls) if roll.move and roll.game.player == narrator.you]
    first_new = yours[-1] + 1 if yours else 0
    notices = [
        narrator.hit(before.player, move.aggravates)
        for before, move, _ in rolls[first_new:]
        if move and move.aggravates is not None and narrator.is_on_your_side(move.aggravates)
    ]
    if game.winners:
        return GameLog(entries, first_new, notices, narrator.end(game.winners))
    if game.owner != game.player:
        notices.append(narrator.moving_for(game.owner))
    return GameLog(entries, first_new, notices, f"{narrator.cast(game, rolls)}. Choose a move.")


def _kind(narrator: Commentator, roll: Roll) -> str:
    victim = roll.move.aggravates if roll.move else None
    return "move" if victim is None else "hit-on-you" if narrator.is_on_your_side(victim) else "hit"


def _passes(narrator: Commentator, last: int, passes: list[Roll]) -> Entry:
    """Passes in a row, folded into one entry that still gives the reasons for your own."""
    if len(passes) == 1:
        return Entry(last, "passes", passes[0].words, [])
    your_dice: dict[str, list[int]] = {}
    for game in (roll.game for roll in passes if roll.game.player == narrator.you):
        your_dice.setdefault(narrator.why_no_move(game), []).append(game.roll)
    yours = "".join(f" Your {joined(dice)}: {reason}." for reason, dice in your_dice.items())
    words = f"{counted(len(passes), 'roll')} could not be used.{yours}"
    return Entry(last, "passes", words, [roll.words for roll in passes])
