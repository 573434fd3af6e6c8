"""Game records: a readable text file of the rules, the players, and every roll and move."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .checks import shown, whole_number
from .engine.kernels import complete_positions
from .engine.layout import NO_ACTION
from .files import PathLike, read_text, require_version, write_atomically
from .game import Game, Move
from .rules import Rules

FORMAT = 1
MAX_BYTES = 4 << 20
MAX_NAME = 1000

_HEADER = re.compile(r"aggravation record (\d{1,9})", re.IGNORECASE)
_RULES = re.compile(r"rules ?:(.*)", re.IGNORECASE)
_PLAYER = re.compile(r"player\s+(\d)\s*:\s*(.*)", re.IGNORECASE)
_TURN = re.compile(r"(\d) rolls (\d) ?: ?(?:pass|(\d{1,3}) to (\d{1,3})(?: hits (\d))?)", re.IGNORECASE)
_END = re.compile(r"unfinished|winners ?:([\d ,]*)", re.IGNORECASE)


class Turn(NamedTuple):
    """One roll, and the move made with it, or None for a pass."""

    player: int
    roll: int
    move: Move | None

    def __str__(self) -> str:
        move = self.move
        hit = f" hits {move.aggravates}" if move and move.aggravates is not None else ""
        return f"{self.player} rolls {self.roll}: " + (f"{move.source} to {move.target}{hit}" if move else "pass")


class _Replay:
    """A game whose dice are dictated."""

    def __init__(self, rules: Rules) -> None:
        self.game, self.turns = Game(rules, seed=0), list[Turn]()

    def cast(self, player: int, roll: int) -> Game:
        game = self.game
        if game.winners:
            raise ValueError("the game is already over")
        if self.turns and player != game.player:
            raise ValueError(f"it is the turn of player {game.player}, not {player}")
        player = whole_number("The player", player, 0, game.rules.players - 1)
        game._state["player"], game._state["roll"] = player, whole_number("The roll", roll, 1, 6)
        complete_positions(game._tables, game._state)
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
    """A game from its first roll. `players` are names."""

    rules: Rules
    players: Sequence[str]
    turns: Sequence[Turn]

    def __post_init__(self) -> None:
        if len(self.players) != self.rules.players:
            raise ValueError(f"A record of {self.rules!r} needs {self.rules.players} names, not {len(self.players)}.")
        vars(self).update(players=tuple(str(name)[:MAX_NAME] for name in self.players), turns=tuple(self.turns))

    def positions(self) -> Iterator[tuple[Game, Move | None]]:
        """Each position with its die cast, and what was played there."""
        replay = _Replay(self.rules)
        for turn in self.turns:
            yield replay.cast(turn.player, turn.roll).copy(len(replay.turns)), turn.move
            replay.play(turn.move)

    def final_position(self) -> Game:
        """The game after the last move. If it is unfinished, its die is arbitrary."""
        replay = _Replay(self.rules)
        for turn in self.turns:
            replay.cast(turn.player, turn.roll)
            replay.play(turn.move)
        return replay.game

    def __str__(self) -> str:
        options = " ".join(f"{name}={str(value).lower()}" for name, value in vars(self.rules).items())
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
        write_atomically(path, str(self), replace=overwrite)


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=not name.isprintable())


def record_of(rules: Rules, names: Sequence[str], first: int, rolls: Iterable[Sequence[int]]) -> Record:
    """The record of a game given as pairs of die and action."""
    replay = _Replay(rules)
    for roll, action in rolls:
        game = replay.cast(replay.game.player if replay.turns else first, roll)
        replay.play(None if action == NO_ACTION else game._move(action))
    return Record(rules, names, replay.turns)


def read_record(path: PathLike) -> Record:
    """Read a record and replay it. `ValueError` names the first line that is wrong."""
    numbered = enumerate((line.strip() for line in read_text(path, "game record", MAX_BYTES).split("\n")), start=1)
    lines = [(number, line) for number, line in numbered if line and not line.startswith("#")]
    header = _HEADER.fullmatch(_spaced(lines[0][1])) if lines else None
    if not header:
        raise ValueError(f'{path} is not a game record: it does not begin with "aggravation record {FORMAT}".')
    reader = _Reader()
    for index, (number, line) in enumerate(lines):
        try:
            reader.read(line) if index else require_version(int(header[1]), FORMAT)
        except ValueError as error:
            last = " The file may be cut off." if index and index == len(lines) - 1 and not reader.ended else ""
            raise ValueError(f"{path}, line {number} ({line[:60]!r}): {str(error).rstrip('.')}.{last}") from None
    if not reader.ended or not reader.replay:
        raise ValueError(f'{path} is cut off after line {lines[-1][0]}: it should end with "winners:" or "unfinished".')
    return Record(reader.replay.game.rules, reader.names, reader.replay.turns)


def _spaced(line: str) -> str:
    return " ".join(line.split())


class _Reader:
    def __init__(self) -> None:
        self.replay: _Replay | None = None
        self.names: list[str] = []
        self.ended = False

    def read(self, line: str) -> None:
        if self.ended:
            raise ValueError("the record has already ended")
        if self.replay is None:
            self.replay = _Replay(_parse_rules(_spaced(line)))
        elif len(self.names) < self.replay.game.rules.players:
            self.names.append(_parse_name(line, len(self.names)))
        elif end := _END.fullmatch(_spaced(line)):
            winners = self.replay.game.winners
            if tuple(sorted(map(int, re.findall(r"\d", end[1] or "")))) != winners or end[1] == "":
                raise ValueError(f"the winners are {winners}" if winners else "nobody has won yet")
            self.ended = True
        else:
            _play_line(self.replay, _spaced(line))


def _parse_rules(line: str) -> Rules:
    match = _RULES.fullmatch(line)
    pairs = [word.split("=") for word in re.sub(" ?= ?", "=", match[1].lower()).split()] if match else []
    if not match or any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise ValueError('expected each rule once, as in "rules: players=4 star_exit=home"')
    words: dict[str, Any] = {"true": True, "false": False, "none": None}
    options: dict[str, Any] = {name: int(text) if text.isdecimal() else words.get(text, text) for name, text in pairs}
    if "self" in options:
        raise ValueError("self is not a rule")
    return Rules(**options)


def _parse_name(line: str, player: int) -> str:
    match = _PLAYER.fullmatch(line)
    if not match or int(match[1]) != player:
        raise ValueError(f'expected a name, as in "player {player}: expert"')
    return json.loads(match[2]) if match[2].startswith('"') else match[2]


def _play_line(replay: _Replay, line: str) -> None:
    match = _TURN.fullmatch(line)
    if not match:
        raise ValueError(f'expected a turn, as in "0 rolls 6: 0 to 1" or "1 rolls 3: pass", not {shown(line)}')
    player, roll, source, target, victim = (None if text is None else int(text) for text in match.groups())
    game = replay.cast(player or 0, roll or 0)
    move = next((move for move in game.legal_moves() if (move.source, move.target) == (source, target)), None)
    if move is None and (source is not None or game.legal_moves()):
        legal = ", ".join(f"{move.source} to {move.target}" for move in game.legal_moves()) or "pass"
        raise ValueError(f"that is not legal here; the choices are: {legal}")
    if move and victim not in (None, move.aggravates):
        raise ValueError(f"that move does not hit player {victim}")
    replay.play(move)
