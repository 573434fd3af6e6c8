"""Find a config, read it, and apply `--set`."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from aggravation_env import InputError
from aggravation_env.common.checks import nearest, shown
from aggravation_env.common.files import MAX_NESTING, read_text, shallow

from .config import RULE_OPTIONS, Config, Section, plain_key

MAX_BYTES = 1 << 20
_PACKAGE = Path(__file__).parent.parent
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_BARE_BOOL = re.compile(r"^([^#\"'\n]*=\s*)(true|false)\b", re.IGNORECASE | re.MULTILINE)
_PASTED_SPACE = re.compile(r"^[^\"'\n]+", re.MULTILINE)  # a line up to its first string
_LONG_KEY = re.compile(rf"^[ \t\[]*(?:[^.=#\n]*\.){{{MAX_NESTING}}}", re.MULTILINE)


def find_config(name: str) -> Path:
    """A file, or a config that ships with the package."""
    if Path(name).expanduser().is_file():
        return Path(name).expanduser()
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    stem = name.strip().lower().removesuffix(".toml")
    if stem not in shipped:
        raise InputError(f"There is no config file or shipped config {name!r}. {nearest(Path(stem).name, shipped)}")
    return shipped[stem]


def load_config(path: Path, overrides: Iterable[str] = ()) -> Config:
    text = read_text(path, "config", MAX_BYTES)
    try:
        settings = _with_plain_keys(parse_toml(text), Config)
    except InputError as error:
        raise InputError(f"{path} is not a valid TOML config: {error}.") from None
    if not settings:
        raise InputError(f"{path} has no settings. Begin from a shipped config, such as {SHIPPED / 'quick.toml'}.")
    for override in overrides:
        _apply(settings, override)
    return config_from(settings, path)


def config_from(settings: dict[str, Any], path: Path) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"Bad setting for {path}: " + " ".join(map(_explain, error.errors()[:3]))) from None


def parse_toml(text: str) -> dict[str, Any]:
    try:
        if _LONG_KEY.search(text):  # the parser takes quadratic time over a dotted key
            raise RecursionError
        text = _PASTED_SPACE.sub(lambda match: match[0].replace("\xa0", " "), text)
        return shallow(tomllib.loads(_BARE_BOOL.sub(lambda match: match[1] + match[2].lower(), text)))
    except RecursionError:
        raise InputError(f"it is nested deeper than {MAX_NESTING} levels") from None
    except ValueError as error:
        raise InputError(str(error)) from None


def _with_plain_keys(table: dict[str, Any], model: type[Section] | None) -> dict[str, Any]:
    """Keys in lower case. Deeper tables name players, whose case may matter."""
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if plain_key(key) in plain:
            raise InputError(f"{key!r} is given twice")
        plain[plain_key(key)] = _with_plain_keys(value, None) if model and isinstance(value, dict) else value
    return plain


def _apply(settings: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes key=value, such as steps=1e6 or ppo.games=256, not {override!r}.")
    try:
        value = parse_toml(f"value = {text}")["value"]
    except InputError:
        value = text.strip()
    *sections, last = [plain_key(part) if depth < 2 else part for depth, part in enumerate(key.split(".", 2))]
    for section in sections:
        settings = settings.setdefault(section, {})
        if not isinstance(settings, dict):
            raise InputError(f"--set {override}: {section} is a value, not a table.")
    settings[last] = value


def _explain(error: Any) -> str:
    where, message = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ").rstrip(".")
    if isinstance(error["input"], dict):
        return f"{f'[{where}] ' if where else ''}{message}.{_belongs_elsewhere(message)}"
    return f"{where} = {shown(error['input'])}: {message}."


def _belongs_elsewhere(message: str) -> str:
    unknown = re.match(r"Unknown key '(\w+)'", message)
    homes = [
        f"{section}.{unknown[1]}"
        for section, keys in Config().model_dump().items()
        if unknown and isinstance(keys, dict) and unknown[1] in [*keys, *(RULE_OPTIONS if section == "rules" else [])]
    ]
    return f" There is {' and '.join(homes)}." if homes else ""
