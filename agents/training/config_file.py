"""Find a config, in a file or among those that ship, and read it."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from aggravation_env import InputError
from aggravation_env.common.checks import nearest, shown
from aggravation_env.common.files import PathLike, read_text, user_path
from aggravation_env.common.shipped import shipped_folder

from .config import Config
from .config_checks import config_from
from .overrides import Override, overridden, overrides_from, with_plain_keys
from .toml_text import parse_toml
from .typed import plain_key

MAX_BYTES = 1 << 20
_PACKAGE = Path(__file__).parent.parent
_INSTALLED = shipped_folder(_PACKAGE / "configs")
SHIPPED = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "configs"


def find_config(name: PathLike) -> Path:
    """A file, or a config that ships with the package."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"config must be a shipped config's name, a path or a dict, not {shown(name)}.")
    if name and user_path(name).is_file():
        return user_path(name)
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    stem = str(name).strip().lower().removesuffix(".toml")
    if stem not in shipped:
        raise InputError(
            f"There is no config file or shipped config {str(name)!r}. {nearest(Path(stem).name, shipped)}"
        )
    return shipped[stem]


def config_name(config: Any) -> str:
    return "run" if isinstance(config, Mapping) else find_config(config).stem


def editions_of(path: Path, overrides: list[Override]) -> list[Path]:
    """A config, and what it held in earlier releases if it is a shipped one. Stored runs may have those settings.

    The first is for a new run. It is the config itself, unless the overrides are for an earlier edition's algorithm.
    """
    if path.resolve().parent != SHIPPED.resolve():
        return [path]
    editions = [path, *sorted((SHIPPED / "earlier").glob(f"{path.stem}.*.toml"))]
    sections = {plain_key(key.partition(".")[0]) for key, _ in overrides}
    meant = [edition for edition in editions if read_settings(edition).get("algorithm", "ppo") in sections]
    if meant and meant[0] != path and "algorithm" not in sections:
        warnings.warn(f"These settings are not for the algorithm of {path.stem}, so {meant[0]} is used.", stacklevel=2)
        editions.sort(key=lambda edition: edition != meant[0])
    return editions


def editions_of_config(config: Any, overrides: list[Override]) -> list[Callable[[], Config]]:
    """For a name, a path or a dict: a function that makes the `Config`, and one for each of its earlier editions."""
    if isinstance(config, Mapping):
        return [functools.partial(config_from, overridden({}, overrides_from(config)), "the config", overrides)]
    return [functools.partial(load_config, path, overrides) for path in editions_of(find_config(config), overrides)]


def read_settings(path: Path) -> dict[str, Any]:
    text = read_text(path, "config", MAX_BYTES)
    try:
        settings = with_plain_keys(parse_toml(text))
    except InputError as error:
        raise InputError(f"{path} is not a valid TOML config: {error}.") from None
    if not settings:
        raise InputError(f"{path} has no settings. Begin from a shipped config, such as {SHIPPED / 'quick.toml'}.")
    return settings


def load_config(path: Path, overrides: Iterable[Override] = ()) -> Config:
    return config_from(read_settings(path), path, overrides)
