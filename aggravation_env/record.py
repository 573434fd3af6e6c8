"""Game records: a readable text file of the rules, the players, and every roll and move.

A record is read as people may have edited it, and is checked by replaying it.
"""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .engine.layout import PASS
from .engine.positions import complete_positions
from .formats.rules import stored_rules
from .game import Game, Move
from .rules import Rules
from .states import illegal_action_error
from .util.checks import InputError, shown, whole_number
from .util.files import PathLike, parse_json, read_text, require_version, write_atomically

FORMAT = 1
MAX_NAME = 1000
MAX_BYTES = 4 << 20

_HEADER = re.compile(r"aggravation record (\d{1,9})", re.IGNORECASE)
_RULES = re.compile(r"rules ?:(.*)", re.IGNORECASE)
_PLAYER = re.compile(r"player\s+(\d)\s*:\s*(.*)", re.IGNORECASE)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"')
_COMMENT, _COMMENT_AFTER_SPACE = re.compile("#"), re.compile(r"\s#")
_TURN = re.compile(r"(\d) rolls (\d) ?: ?(?:pass|(\d{1,3}) to (\d{1,3})(?: hits (\d))?)", re.IGNORECASE)
_END = re.compile(r"unfinished|winners ?:([\d ,]*)", re.IGNORECASE)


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
        replay, rolls, actions = _Replay(rules), list(rolls), list(actions)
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


def read_record(path: PathLike) -> Record:
    """Read the game record at `path`, and check it by replaying it.

    Raises:
        InputError: The file is missing, cut off or wrong. The message names the first line at fault.
    """
    numbered = enumerate(map(_without_comment, read_text(path, "game record", MAX_BYTES).split("\n")), start=1)
    lines = [(number, line) for number, line in numbered if line]
    header = _HEADER.fullmatch(_spaced(lines[0][1])) if lines else None
    if not header:
        raise InputError(f'{path} is not a game record: it does not begin with "aggravation record {FORMAT}".')
    reader = _Reader()
    for index, (number, line) in enumerate(lines):
        try:
            if index:
                reader.read(line)
            else:
                require_version(int(header[1]), FORMAT)
        except InputError as error:
            last = " The file may be cut off." if index and index == len(lines) - 1 and not reader.ended else ""
            raise InputError(f"{path}, line {number} ({line[:60]!r}): {str(error).rstrip('.')}.{last}") from None
    if not reader.ended or not reader.replay:
        raise InputError(f'{path} is cut off after line {lines[-1][0]}: it should end with "winners:" or "unfinished".')
    return Record(reader.replay.game.rules, reader.names, reader.replay.turns)


class _Replay:
    """A game whose dice come from a record. The first roll also says who begins."""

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


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=not name.isprintable())


def _without_comment(line: str) -> str:
    """A # begins a comment, except in a name: between its quotes, or within a word, as in agent#2."""
    line = line.strip()
    player = _PLAYER.fullmatch(line)
    if not player:
        return line.partition("#")[0].rstrip()
    quoted = _QUOTED.match(line, player.start(2))
    comment = (_COMMENT if quoted else _COMMENT_AFTER_SPACE).search(line, quoted.end() if quoted else 0)
    return line[: comment.start()].rstrip() if comment else line


def _spaced(line: str) -> str:
    return " ".join(line.split())


class _Reader:
    """Takes the lines after the header in their order: the rules, the names, the turns and the end."""

    def __init__(self) -> None:
        self.replay: _Replay | None = None
        self.names: list[str] = []
        self.ended = False

    def read(self, line: str) -> None:
        if self.ended:
            raise InputError("the record has already ended")
        if self.replay is None:
            self.replay = _Replay(_parse_rules(_spaced(line)))
        elif len(self.names) < self.replay.game.rules.players:
            self.names.append(_parse_name(line, len(self.names)))
        elif end := _END.fullmatch(_spaced(line)):
            winners = self.replay.game.winners
            if tuple(sorted(map(int, re.findall(r"\d", end[1] or "")))) != winners or end[1] == "":
                raise InputError(f"the winners are {winners}" if winners else "nobody has won yet")
            self.ended = True
        else:
            _play_line(self.replay, _spaced(line))


def _parse_rules(line: str) -> Rules:
    match = _RULES.fullmatch(line)
    listed = re.sub(" ?= ?", "=", match[1].lower()).replace(",", " ") if match else ""
    pairs = [word.split("=") for word in listed.split()]
    if not match or any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError('expected each rule once, as in "rules: players=4 star_exit=home"')
    words: dict[str, Any] = {"true": True, "false": False, "none": None}
    options: dict[str, Any] = {
        name: int(text) if text.isdecimal() and len(text) < 10 else words.get(text, text) for name, text in pairs
    }
    return Rules(**options)


def _parse_name(line: str, player: int) -> str:
    match = _PLAYER.fullmatch(line)
    if not match or int(match[1]) != player:
        raise InputError(f'expected a name, as in "player {player}: expert"')
    return parse_json(match[2]) if match[2].startswith('"') else match[2]


def _play_line(replay: _Replay, line: str) -> None:
    match = _TURN.fullmatch(line)
    if not match:
        raise InputError(f'expected a turn, as in "0 rolls 6: 0 to 1" or "1 rolls 3: pass", not {shown(line)}')
    player, roll, source, target, victim = (None if text is None else int(text) for text in match.groups())
    game = replay.cast(player or 0, roll or 0)
    move = next((move for move in game.legal_moves() if (move.source, move.target) == (source, target)), None)
    if move is None and (source is not None or game.legal_moves()):
        legal = ", ".join(f"{move.source} to {move.target}" for move in game.legal_moves()) or "pass"
        raise InputError(f"that is not legal here; the choices are: {legal}")
    if move and victim not in (None, move.aggravates):
        raise InputError(f"that move does not hit player {victim}")
    replay.play(move)
