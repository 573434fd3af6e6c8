"""What functions take: users' own, and ours that pass `**options` on, which `help()` should show."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from .checks import InputError, nearest, shown

F = TypeVar("F", bound=Callable[..., Any])


class UnknownOptionError(InputError, TypeError):
    """Also Python's own error, in its words: TorchRL tries keywords on an environment and drops those so refused."""


def known_options(given: Collection[str], function: Any) -> None:
    """For a function that `takes_options_of` others."""
    known = [name for name in inspect.signature(function).parameters if name != "options"]
    for name in given:
        if name not in known:
            raise UnknownOptionError(
                f"{function.__name__} got an unexpected keyword argument {shown(name)}. {nearest(name, known)}"
            )


def signature_of(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def takes(function: Any, count: int) -> bool:
    """Whether `function` can be called with `count` arguments, as far as can be told."""
    try:
        if signature := signature_of(function):
            signature.bind(*range(count))
    except TypeError:
        return False
    return callable(function)


def takes_options_of(*sources: Any, without: Collection[str] = (), **defaults: Any) -> Callable[[F], F]:
    """Add the parameters of `sources` to a function's signature, and their "Args" to its docstring.

    So an option is written and explained once. The docstring gets them in place of its line "**options".
    """

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        added: dict[str, inspect.Parameter] = {}
        lines = []
        for source in sources:
            explained = documented_arguments(source)
            for name, option in inspect.signature(source).parameters.items():
                if option.kind != option.VAR_KEYWORD and name not in (*signature.parameters, *added, *without):
                    added[name] = option.replace(kind=option.KEYWORD_ONLY, default=defaults.get(name, option.default))
                    lines.append(explained.get(name, ""))
        function.__signature__ = signature.replace(parameters=[*own, *added.values(), rest])  # type: ignore[attr-defined]
        function.__doc__ = (inspect.getdoc(function) or "").replace("    **options", "\n".join(lines))
        return function

    return decorate


def documented_arguments(source: Any) -> dict[str, str]:
    """Each argument's lines under "Args:" in the docstring of a function, or of a class or its `__init__`."""
    text = inspect.getdoc(source) or ""
    if "Args:" not in text and inspect.isclass(source):
        text = inspect.getdoc(source.__init__) or ""
    entries: list[str] = []
    for line in textwrap.dedent(text.partition("Args:\n")[2].partition("\n\n")[0]).splitlines():
        if line.startswith(" "):
            entries[-1] += f"\n    {line}"
        else:
            entries.append(f"    {line}")
    return {entry.partition(":")[0].strip(): entry for entry in entries}
