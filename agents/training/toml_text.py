"""TOML as people type and paste it."""

from __future__ import annotations

import re
import tomllib
from typing import Any

from aggravation_env import InputError
from aggravation_env.common.files import MAX_NESTING, shallow

_BARE_BOOL = re.compile(r"^([^#\"'\n]*=\s*)(true|false)\b", re.IGNORECASE | re.MULTILINE)
_PASTED_SPACE = re.compile(r"^[^\"'\n]+", re.MULTILINE)  # a line up to its first string
_LONG_KEY = re.compile(rf"^[ \t\[]*(?:[^.=#\n]*\.){{{MAX_NESTING}}}", re.MULTILINE)
_STRAIGHT_QUOTES = str.maketrans("\u201c\u201d\u201e\u00ab\u00bb\u2018\u2019\u201a", '"""""\'\'\'')
# A string or a comment, to be skipped; or a player as a key, such as runs/a or bots:act, without its quotes.
_PLAYER_KEY = re.compile(
    r""""[^"\n]*"|'[^'\n]*'|#.*|(?<![^\s{,])(?=[\w.-]{0,300}[/:@\\~])([\w./:@\\~-]{1,300})(?=[ \t]*=)"""
)


def parse_toml(text: str) -> dict[str, Any]:
    """Valid TOML is taken as it is. Other text gets a second try, with its quotes mended."""
    try:
        return _parse(text)
    except InputError:
        straight = text.translate(_STRAIGHT_QUOTES)
        return _parse(_PLAYER_KEY.sub(lambda match: f"'{match[1]}'" if match[1] else match[0], straight))


def parse_value(text: str) -> Any:
    """A value on a command line: TOML if it is that, and else the text."""
    try:
        parsed = parse_toml(f"value = {text}")
    except InputError:
        return text.strip()
    return parsed["value"] if len(parsed) == 1 else text.strip()


def unquoted(key: str) -> str:
    straight = key.strip().translate(_STRAIGHT_QUOTES)
    return key.strip()[1:-1] if len(straight) > 1 and straight[0] == straight[-1] in "\"'" else key.strip()


def split_values(text: str) -> list[str]:
    """Cut at each comma that is outside brackets, braces and strings."""
    values, depth, start = [], 0, 0
    for mark in re.finditer(r""""[^"]*"|'[^']*'|[][{}(),]""", text.translate(_STRAIGHT_QUOTES)):
        depth += (mark[0] in "[{(") - (mark[0] in "]})")
        if mark[0] == "," and depth <= 0:
            values.append(text[start : mark.start()])
            start = mark.end()
    return [value.strip() for value in [*values, text[start:]] if value.strip()]


def _parse(text: str) -> dict[str, Any]:
    try:
        if _LONG_KEY.search(text):  # the parser takes quadratic time over a dotted key
            raise RecursionError
        text = _PASTED_SPACE.sub(lambda match: match[0].replace("\xa0", " "), text)
        return shallow(tomllib.loads(_BARE_BOOL.sub(lambda match: match[1] + match[2].lower(), text)))
    except RecursionError:
        raise InputError(f"it is nested deeper than {MAX_NESTING} levels") from None
    except ValueError as error:
        raise InputError(str(error)) from None
