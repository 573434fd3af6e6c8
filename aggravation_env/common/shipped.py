"""The data files that ship in the packages, also where those are imported from a zip."""

from __future__ import annotations

import atexit
import functools
import shutil
import tempfile
import zipfile
from pathlib import Path


@functools.cache
def shipped_folder(path: Path) -> Path:
    """`path` itself, or a temporary copy if it leads into a zip."""
    archive = next((parent for parent in path.parents if parent.is_file()), None)
    if archive is None:
        return path
    copy, inside = tempfile.mkdtemp(prefix="aggravation-"), path.relative_to(archive).as_posix()
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    with zipfile.ZipFile(archive) as files:
        files.extractall(copy, [name for name in files.namelist() if name.startswith(f"{inside}/")])
    return Path(copy, inside)
