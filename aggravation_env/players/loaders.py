"""Find the code that makes players of other libraries' models. Packages announce it as entry points.

- In the group `aggravation_env.loaders`, named for a file's suffix: a module with `load(path, rules, options)`, and
  with `rules_of(path)` if such files can state their rules. It returns a `Model`, a `Checkpoint` or a player.
  The one for "safetensors" is a function that builds the torch modules of our own checkpoints.
- In the group `aggravation_env.wrappers`, named `package.Class`: a function of (an instance, its name, options) that
  returns a `Model`. `Model` and the options are in `common/models.py`.
"""

from __future__ import annotations

import functools
import importlib.metadata
from pathlib import Path
from typing import Any

_ZIP = b"PK\x03\x04"


@functools.cache
def _announced() -> dict[tuple[str, str], importlib.metadata.EntryPoint]:
    """Once, since it reads every installed package's metadata."""
    found = importlib.metadata.entry_points()
    return {
        (group, point.name): point
        for group in ("loaders", "wrappers")
        for point in found.select(group=f"aggravation_env.{group}")
    }


def announced(group: str, name: str) -> Any:
    point = _announced().get((group, name))
    return point.load() if point else None


def loader_for(path: Path) -> Any:
    """None for a folder or one of our checkpoints. A zip is known by its first bytes, whatever it is called."""
    suffix = path.suffix.lower().removeprefix(".")
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if file.read(len(_ZIP)) == _ZIP:
            return announced("loaders", "zip")
    return None if suffix == "safetensors" else announced("loaders", suffix)


def wrapper_for(agent: Any) -> Any:
    """None, unless `agent` is an instance of a class that is announced."""
    bases = (base for base in type(agent).__mro__ if base.__module__ != "builtins")
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in bases)
    return next(filter(None, (announced("wrappers", name) for name in names)), None)
