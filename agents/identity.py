"""Know a player again: by its file, by its moves, or by its code and all the data that this can reach."""

from __future__ import annotations

import functools
import hashlib
import pickle
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aggravation_env import GameBatch, InputError, LoadedPlayer, Rules, States, load_player
from aggravation_env.common.imports import imported_modules

_OURS = ("aggravation_env", "aggravation_agents")
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


@functools.lru_cache(maxsize=8)
def fixed_positions(rules: Rules) -> States:
    """Decisions from all stages of random games. Stored runs know networks and players by them: never change them."""
    batch, found = GameBatch(rules, 64, seed=0, skip_forced=True), []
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

    Moves alone would miss a change that shows in few positions. Code and data alone would miss a file that is read
    at each move.
    """
    digest = hashlib.sha256()
    for member in player.members:
        moves = repeatable_moves(member)
        if moves is None:
            return None
        digest.update(moves)
    try:
        _Reachable(types.SimpleNamespace(write=digest.update), pickle.HIGHEST_PROTOCOL).dump(
            load_player(player, seed=0)
        )
    except Exception:  # it holds something that cannot be looked into, such as an open connection
        return None
    return digest.hexdigest()[:16]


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
        used = {name: thing.__globals__[name] for name in _names_in(thing.__code__) if name in thing.__globals__}
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, used, vars(thing)
    if isinstance(thing, types.ModuleType):
        return thing.__name__, None if _is_library(thing.__name__) else _own_attributes(thing)
    if isinstance(thing, type) and not _is_library(thing.__module__):
        return thing.__bases__, _own_attributes(thing)
    if isinstance(thing, staticmethod | classmethod) or hasattr(type(thing), "cache_info"):
        return [thing.__wrapped__]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, functools.cached_property):
        return [thing.func]
    if "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Tensor):  # its pickle holds an address
        return [np.asarray(thing.detach().cpu().double())]
    return None


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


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
    file = getattr(sys.modules.get(package), "__file__", None)
    named = any(name.partition(".")[0] == package for name in imported_modules)
    return file is not None and not named and any(map(Path(file).is_relative_to, _LIBRARIES))
