"""Read a record as people may have edited it, and check it by replaying it."""

from __future__ import annotations

import re
from typing import Any

from ..common.checks import InputError, shown
from ..common.files import PathLike, parse_json, read_text, require_version
from ..rules import Rules
from .turns import FORMAT, Record, Replay

MAX_BYTES = 4 << 20
_HEADER = re.compile(r"aggravation record (\d{1,9})", re.IGNORECASE)
_RULES = re.compile(r"rules ?:(.*)", re.IGNORECASE)
_PLAYER = re.compile(r"player\s+(\d)\s*:\s*(.*)", re.IGNORECASE)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"')
_COMMENT, _COMMENT_AFTER_SPACE = re.compile("#"), re.compile(r"\s#")
_TURN = re.compile(r"(\d) rolls (\d) ?: ?(?:pass|(\d{1,3}) to (\d{1,3})(?: hits (\d))?)", re.IGNORECASE)
_END = re.compile(r"unfinished|winners ?:([\d ,]*)", re.IGNORECASE)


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
            reader.read(line) if index else require_version(int(header[1]), FORMAT)
        except InputError as error:
            last = " The file may be cut off." if index and index == len(lines) - 1 and not reader.ended else ""
            raise InputError(f"{path}, line {number} ({line[:60]!r}): {str(error).rstrip('.')}.{last}") from None
    if not reader.ended or not reader.replay:
        raise InputError(f'{path} is cut off after line {lines[-1][0]}: it should end with "winners:" or "unfinished".')
    return Record(reader.replay.game.rules, reader.names, reader.replay.turns)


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
    def __init__(self) -> None:
        self.replay: Replay | None = None
        self.names: list[str] = []
        self.ended = False

    def read(self, line: str) -> None:
        if self.ended:
            raise InputError("the record has already ended")
        if self.replay is None:
            self.replay = Replay(_parse_rules(_spaced(line)))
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
    if "self" in options:
        raise InputError("self is not a rule")
    return Rules(**options)


def _parse_name(line: str, player: int) -> str:
    match = _PLAYER.fullmatch(line)
    if not match or int(match[1]) != player:
        raise InputError(f'expected a name, as in "player {player}: expert"')
    return parse_json(match[2]) if match[2].startswith('"') else match[2]


def _play_line(replay: Replay, line: str) -> None:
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
