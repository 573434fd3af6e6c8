"""Reading what users saved, and writing so that a crash never leaves half a file."""

from __future__ import annotations

import contextlib
import json
import os
import re
import secrets
import sys
import time
from pathlib import Path
from typing import IO, Any, TypeAlias

from .checks import InputError, shown

PathLike: TypeAlias = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"
MAX_NESTING = 20
_PARTIAL = re.compile(r"\.[0-9a-f]{12}" + re.escape(PARTIAL_SUFFIX))
_SECONDS_FOR_READERS = 5
_TRIES = 3
_next_search: dict[Path, float] = {}  # for each folder, when to look for leftovers again


def user_path(given: Any, name: str = "A path") -> Path:
    """The path that a user means: `~` at its start is the home folder, and `./~` a folder of that name."""
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not text or not isinstance(text, str):
        raise InputError(f"{name} must be the path of a file or a folder, not {shown(given)}.")
    path = Path(os.path.expanduser(text))
    return path.absolute() if str(path).startswith("~") else path  # so that it is not expanded later


def path_exists(path: PathLike) -> bool:
    return os.path.exists(os.path.expanduser(path))


def require_new(path: Path) -> None:
    if path.exists():
        raise FileExistsError(f"{path} already exists. Remove it or choose another name.")


def write_atomically(path: PathLike, content: bytes | str, *, replace: bool = True, patient: bool = True) -> None:
    """The file is whole or as it was. Without `replace`, an existing file is refused.

    Windows replaces no file that a reader has open. A `patient` write waits some seconds for it to be closed.
    """
    path = user_path(path)
    if not replace:
        require_new(path)
    data = content.encode() if isinstance(content, str) else content
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_leftovers(path.parent)
        for _ in range(_TRIES - 1):
            with contextlib.suppress(FileNotFoundError):  # another writer took the partial file for a leftover
                return _write_and_rename(path, data, patient)
        _write_and_rename(path, data, patient)
    except OSError as error:
        advice = "Free some space or use a writable folder."
        if isinstance(error, FileExistsError | NotADirectoryError):
            advice = "A file stands where its folder should be. Name another folder."
        elif isinstance(error, PermissionError):
            advice = "Close any program that has it open, or use a writable folder."
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}. {advice}") from error


def _write_and_rename(path: Path, data: bytes, patient: bool) -> None:
    partial = path.with_name(f".{secrets.token_hex(6)}{PARTIAL_SUFFIX}")
    try:
        with partial.open("xb") as file:
            with contextlib.suppress(OSError):  # some file systems have no locks
                _lock(file)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        deadline = time.monotonic() + _SECONDS_FOR_READERS * patient
        while time.monotonic() < deadline:
            with contextlib.suppress(PermissionError):
                partial.replace(path)
                return
            time.sleep(0.02)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _lock(file: IO[bytes]) -> None:
    """Until it is closed, or its process is killed. Windows needs none, since it deletes no file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_leftovers(folder: Path) -> None:
    """The partial files of writers that were killed. In a large folder, the search gets a hundredth of the time."""
    if (began := time.perf_counter()) < _next_search.get(folder, 0):
        return
    with contextlib.suppress(OSError):
        for name in filter(_PARTIAL.fullmatch, os.listdir(folder)):
            with contextlib.suppress(OSError):  # it is still being written, or is another user's
                with (folder / name).open("r+b") as file:
                    _lock(file)
                (folder / name).unlink()
    if (seconds := time.perf_counter() - began) > 0.001:
        _next_search[folder] = began + 100 * seconds


def require_file(path: PathLike, what: str, limit: int) -> Path:
    path = user_path(path, f"The {what}")
    if not path.is_file():
        raise InputError(f"There is no {what} file at {path}.")
    if path.stat().st_size > limit:
        raise InputError(f"{path} is too large to be a {what}: the limit is {limit >> 20} MB.")
    return path


def read_text(path: PathLike, what: str, limit: int) -> str:
    """A text file in UTF-8, with or without a byte-order mark."""
    try:
        return require_file(path, what, limit).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not a {what}: it is not UTF-8 text. Save it as UTF-8.") from None


def parse_json(text: str | bytes) -> Any:
    try:
        value = json.loads(text)
    except RecursionError:
        raise InputError(f"it is nested deeper than {MAX_NESTING} levels") from None
    except ValueError as error:
        raise InputError(f"it is not valid JSON ({error})") from None
    return shallow(value)


def shallow(value: Any) -> Any:
    """`value`, unless its lists and dicts are nested too deeply."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return value
        level = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
    raise InputError(f"it is nested deeper than {MAX_NESTING} levels")


def require_version(found: object, newest: int) -> None:
    if type(found) is not int or found < 1:
        raise InputError("it has no format version")
    if found > newest:
        raise InputError(f"it is in format {found}, and this release reads up to {newest}; upgrade aggravation-env")
