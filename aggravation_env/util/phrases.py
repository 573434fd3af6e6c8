"""Small pieces of English."""

from __future__ import annotations

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(words: Iterable[object], last: str = "and") -> str:
    *first, final = map(str, words)
    return f"{', '.join(first)} {last} {final}" if first else final


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
