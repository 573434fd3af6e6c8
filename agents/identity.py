"""A digest of the code and the data that a user's object can reach, and of the files that it reads.

Know a player again: by its file, by its moves, or by its code and all the data that this can reach.

What "champion" means in files that release 0.1.0 stored: champion-v1 wherever that can play at all.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import hashlib
import importlib.util
import inspect
import os
import pickle
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import GameBatch, InputError, LoadedPlayer, Rules, States, load_player, player_names
from aggravation_env.formats.checkpoint import V1, V1_FILES
from aggravation_env.util.imports import imported_modules

_OURS = ("aggravation_env", "aggravation_agents")
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_BY_NAME = {"globals", "import_module", "__import__"}  # with these, code can reach what it does not name

_noted_files: list[set[str]] = []


class UnknowableError(Exception):
    """Something may affect what the object does, and cannot be looked into."""


@functools.cache
def _listen_for_opened_files() -> None:
    """Once, since a hook cannot be removed."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if _noted_files and event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
            _noted_files[-1].add(os.path.abspath(os.fsdecode(arguments[0])))

    sys.addaudithook(note)


@contextlib.contextmanager
def files_read() -> Iterator[set[str]]:
    """The paths that Python opens for reading meanwhile."""
    _listen_for_opened_files()
    _noted_files.append(set())
    try:
        yield _noted_files[-1]
    finally:
        _noted_files.pop()


def digest_of_reachable(thing: Any, files: set[str]) -> bytes | None:
    """None if it holds something that cannot be looked into, such as an open connection."""
    digest = hashlib.sha256()
    try:
        for path in filter(os.path.isfile, sorted(files)):
            with open(path, "rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        _Reachable(types.SimpleNamespace(write=digest.update), pickle.HIGHEST_PROTOCOL).dump(thing)
    except Exception:  # pickle passes on whatever an object raises
        return None
    return digest.digest()


class _Reachable(pickle.Pickler):
    """Writes out all that an object can reach, to be hashed and never read. A library's code goes by its name."""

    def reducer_override(self, thing: Any) -> Any:
        parts = _parts_of(thing)
        # As state, the parts come after the thing is known, so they may refer back to it.
        return NotImplemented if parts is None else (list, (), parts)


def _parts_of(thing: Any) -> Any:
    """What stands for something that pickle would only name, would refuse, or writes differently each time."""
    if isinstance(thing, types.CodeType):
        constants = [sorted(map(repr, one)) if isinstance(one, frozenset) else one for one in thing.co_consts]
        return thing.co_code, constants, thing.co_names, thing.co_exceptiontable
    if isinstance(thing, types.FunctionType):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        if _is_library(thing.__globals__.get("__name__")):
            return thing.__module__, thing.__qualname__, cells
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, _used_by(thing), vars(thing)
    if isinstance(thing, types.ModuleType):
        return thing.__name__, None if _is_library(thing.__name__) else _own_attributes(thing)
    if isinstance(thing, type) and not _is_library(thing.__module__):
        return thing.__bases__, _own_attributes(thing)
    if isinstance(thing, staticmethod | classmethod):
        return [thing.__wrapped__]
    if hasattr(type(thing), "cache_info"):
        return thing.__wrapped__, _cached_result(thing)
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, functools.cached_property):
        return [thing.func]
    if "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Tensor):  # its pickle holds an address
        return [np.asarray(thing.detach().cpu().double())]
    return None


def _cached_result(function: Any) -> Any:
    """What `functools.cache` holds may come from a file. It can be had only if there is one way to ask for it."""
    if not function.cache_info().currsize or _is_library(function.__module__):
        return None
    if inspect.signature(function).parameters:
        raise UnknowableError
    return function()


def _used_by(function: types.FunctionType) -> dict[str, Any]:
    """The globals that it names, and the user's modules that it imports when it runs."""
    known, used = function.__globals__, dict[str, Any]()
    for code in _with_inner_code(function.__code__):
        if _BY_NAME.intersection(code.co_names):
            raise UnknowableError
        used |= {name: known[name] for name in code.co_names if name in known}
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, parts, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                name = importlib.util.resolve_name("." * level.argval + step.argval, known.get("__package__"))
                used[f"import {name}"] = _imported(name, parts.argval or ())
    return used


def _with_inner_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner_code(constant)


def _imported(name: str, parts: tuple[str, ...]) -> types.ModuleType | None:
    if _is_library(name):
        return None
    if name not in sys.modules or not all(hasattr(sys.modules[name], part) for part in parts):
        raise UnknowableError  # it may be imported in a position that was not tried
    return sys.modules[name]


def _own_attributes(owner: Any) -> dict[str, Any]:
    """Without Python's own bookkeeping. Special methods stay."""
    return {
        name: part
        for name, part in vars(owner).items()
        if isinstance(part, types.FunctionType) or not name.startswith(("__", "_abc_"))
    }


def _is_library(module_name: str | None) -> bool:
    package = str(module_name).partition(".")[0]
    if package in _OURS or package in sys.builtin_module_names:
        return True
    if package in sys.modules:
        file = getattr(sys.modules[package], "__file__", None)
    else:
        file = getattr(importlib.util.find_spec(package), "origin", None)
    named = any(name.partition(".")[0] == package for name in imported_modules)
    return file is not None and not named and any(map(Path(file).is_relative_to, _LIBRARIES))


@functools.lru_cache(maxsize=8)
def fixed_positions(rules: Rules) -> States:
    """Decisions from all stages of random games. Stored runs know networks and players by them: never change them."""
    batch, found = GameBatch(rules, 64, seed=range(64), skip_forced=True), []
    for step in range(200):
        batch.step(batch.random_actions())
        if step % 25 == 24:
            found.append(batch.states)
    return States.concatenate(reversed(found))


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def repeatable_moves(player: LoadedPlayer) -> bytes | None:
    """Its moves in the fixed positions, unless they differ when it is asked again."""
    states = fixed_positions(player.rules)
    try:
        first, second = (load_player(player, seed=0).act(states).tobytes() for _ in range(2))
    except InputError:  # a pool cannot be asked about a position
        return None
    return first if first == second else None


def digest_of_code(player: LoadedPlayer) -> str | None:
    """Equal for players that do the same, and None where that cannot be told.

    Moves alone would miss a change that shows in few positions. Code and data alone would miss what a library keeps.
    """
    moves = [repeatable_moves(member) for member in player.members]
    if None in moves:
        return None
    with files_read() as files:  # what is read only once is in memory by now
        for member in player.members:
            load_player(member, seed=0).act(fixed_positions(player.rules))
    reachable = digest_of_reachable((moves, load_player(player, seed=0)), files)
    return digest_of(reachable) if reachable else None


def champion_was_v1(name: str, rules: Rules) -> bool:
    """Whether a player's `name`, with any depth, stood for champion-v1 then, and stands for champion-v2 now."""
    return name.partition("@")[0] == "champion" and V1 in player_names(rules) and rules not in V1_FILES
