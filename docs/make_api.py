"""Write docs/api.md from the docstrings of the public names. Use `make docs`."""

from __future__ import annotations

import functools
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aggravation_agents
import aggravation_env
import aggravation_env.jax

PAGE = Path(__file__).with_name("api.md")
PACKAGES = (aggravation_env, aggravation_agents, aggravation_env.jax)
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?:    .*\n?)+)", re.MULTILINE)


def public_names() -> Iterator[tuple[Any, str, Any]]:
    """Each public class and function once, with its package and its name there."""
    for package in PACKAGES:
        for name in sorted(package.__all__, key=str.lower):
            thing = getattr(package, name)
            if inspect.ismodule(thing):
                yield from ((package, f"{name}.{inner}", getattr(thing, inner)) for inner in thing.__all__)
            elif callable(thing) and thing.__module__.startswith(package.__name__):
                yield package, name, thing


def members_of(cls: type) -> dict[str, Any]:
    """The methods and properties that a class has from our code, but not from another public class."""
    public, members = [thing for _, _, thing in public_names()], {}
    for base in cls.__mro__:
        if base is not cls and (base in public or not base.__module__.startswith("aggravation_")):
            break
        for name, member in vars(base).items():
            is_code = inspect.isfunction(member) or isinstance(
                member, property | functools.cached_property | classmethod
            )
            if is_code and (name == "__call__" or not name.startswith("_")):
                members.setdefault(name, getattr(cls, name))
    return members


def description(thing: Any) -> str:
    """The docstring; for a class, followed by that of its own `__init__`."""
    own_init = vars(thing).get("__init__") if inspect.isclass(thing) else None
    texts = [thing.__doc__, own_init and own_init.__doc__]
    return "\n\n".join(inspect.cleandoc(text) for text in texts if text)


def parameters(thing: Any) -> list[inspect.Parameter]:
    """What a user passes. A class that users do not call has none."""
    if isinstance(thing, property | functools.cached_property) or (
        inspect.isclass(thing) and "Args:" not in description(thing)
    ):
        return []
    listed = inspect.signature(thing).parameters.values()
    return [entry.replace(annotation=entry.empty) for entry in listed if entry.name not in ("self", "unknown")]


def _as_list(section: re.Match[str]) -> str:
    entries = re.split(r"\n(?! )", textwrap.dedent(section[2]).strip())
    if section[1] == "Returns":
        return f"Returns: {' '.join(section[2].split())}\n"
    items = (re.sub(r"^([\w*]+):", r"`\1`:", " ".join(entry.split())) for entry in entries)
    return f"{'Arguments' if section[1] == 'Args' else section[1]}:\n\n" + "".join(f"- {item}\n" for item in items)


def _markdown(thing: Any) -> str:
    return _SECTION.sub(_as_list, description(thing)).strip()


def _entry(level: int, name: str, thing: Any) -> str:
    heading, listed = f"{'#' * level} {name}\n\n", parameters(thing)
    if listed or inspect.isroutine(thing):
        call = textwrap.fill(f"{name}{inspect.Signature(listed)}", 116, subsequent_indent="    ")
        heading += f"```text\n{call}\n```\n\n"
    bases = [base.__name__ for base in getattr(thing, "__mro__", ())[1:] if base.__name__ in aggravation_env.__all__]
    return heading + _markdown(thing) + (f"\n\nIt has all that `{bases[0]}` has." if bases else "")


def page() -> str:
    parts = ["# API reference", "`make docs` writes this page from the docstrings, which `help()` also shows."]
    for package in PACKAGES:
        names = [(name, thing) for owner, name, thing in public_names() if owner is package]
        index = ", ".join(f"[{name}](#{name.lower().replace('.', '')})" for name, _ in names)
        parts += [f"## {package.__name__}", _markdown(package), index]
        if again := [name for name in package.__all__ if package is not PACKAGES[0] and name in PACKAGES[0].__all__]:
            parts.append(f"Also here, from `aggravation_env`: {', '.join(f'`{name}`' for name in again)}.")
        for name, thing in names:
            members = members_of(thing) if inspect.isclass(thing) else {}
            parts += [_entry(3, name, thing), *(_entry(4, f"{name}.{key}", member) for key, member in members.items())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
