"""From a TOML file, a shipped config's name or a dict, and from the changes that `--set` makes, to a `Config`."""

from __future__ import annotations

import contextlib
import os
import re
import tomllib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from aggravation_env import InputError, Rules
from aggravation_env.formats.rules import stored_rules
from aggravation_env.util.checks import nearest, shown
from aggravation_env.util.files import MAX_NESTING, PathLike, read_text, shallow, user_path

from .opponents import Opponent, opponent_entries
from .schema import ALGORITHMS, Config, checked_config
from .seats import signature
from .sections import as_text, plain_key, require_separate_numbers, toml_float

MAX_BYTES = 1 << 20
SHIPPED = resources.files("aggravation_agents.configs")

Override = tuple[str, Any]  # a dotted key and its value

# TOML's four kinds of string, and its comments. One that is never closed matches too, which keeps the search linear.
_STRING = r'''"""(?:\\[\s\S]?|[^\\])*?(?:"{3,5}|\Z)|\'\'\'[\s\S]*?(?:'{3,5}|\Z)|"(?:\\.|[^"\\\n])*"?|'[^'\n]*'?|#.*'''
_BOOLEAN = re.compile(rf"{_STRING}|(?<![\w.-])((?i:true|false))(?![\w-]|[ \t]*[=.])")
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{MAX_NESTING}}}")
_HINTS = {  # for a line that is not TOML, the first that matches
    "[\u2018-\u201e\u00ab\u00bb]": 'Use straight quotes, as in "expert".',
    r"[^\S \t]": "It has a space that is not a plain one. Type it again.",
    r"\{$": "A table in braces must be on one line.",
    r'"[^"]*\\': "Put a path with backslashes in single quotes.",
    r"(^|[{,])[^=\"'{,]*[/:@\\~][^=\"'{,]*=": 'Put the name of a player in quotes, as in "runs/a" = 2.',
    r"= *[\d.]*\d[,.' ]\d[\d,.' ]*(#|$)|\d,0\d": "Write a number as 1_000_000 or 0.5, and a list as [64, 32].",
    "": 'A setting is written key = value, once. Text needs quotes, as in "expert" or "1M", and a list brackets.',
}


def find_config(name: PathLike) -> Traversable:
    """A file, or a config that ships with the package."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"config must be a shipped config's name, a path or a dict, not {shown(name)}.")
    if name and user_path(name).is_file():
        return user_path(name)
    shipped = sorted(config_name(file) for file in SHIPPED.iterdir() if file.name.endswith(".toml"))
    if (stem := str(name).strip().lower().removesuffix(".toml")) not in shipped:
        raise InputError(
            f"There is no config file or shipped config {str(name)!r}. {nearest(Path(stem).name, shipped)}"
        )
    return SHIPPED / f"{stem}.toml"


def config_name(file: Traversable) -> str:
    """What its runs are called."""
    return Path(file.name).stem


def named_config(given: Any, overrides: list[Override]) -> tuple[str, Config]:
    """For a shipped config's name, a path or a dict: what its runs are called, and the config."""
    if isinstance(given, Mapping):
        name, config = "run", config_from(overridden({}, overrides_from(given)), "the config", overrides)
    else:
        name, config = config_name(file := find_config(given)), load_config(file, overrides)
    check_changes([key for key, _ in overrides], [config])
    return name, config


def check_changes(changed: list[str], configs: list[Config]) -> None:
    """Refuse changes to algorithms' sections if none is for an algorithm that runs: another config was meant.

    Warn if they replace the opponents of a config that names its judge.
    """
    used = {config.algorithm_class.name for config in configs}
    named = {plain_key(key.partition(".")[0]) for key in changed} & {*ALGORITHMS, *used}
    if named and not named & used:
        raise InputError(
            f'The settings for {min(named)} would have no effect, since this config has algorithm = "{min(used)}". '
            f"Set those of {min(used)}, or begin from a config for {min(named)}. A run goes on by its folder."
        )
    keys = {".".join(map(plain_key, key.split(".")[:2])) for key in changed}
    for config in configs if "evaluation.opponent" not in keys else ():
        own, judge = config.seats.own_judge, config.seats.judge
        if f"{config.algorithm_class.name}.opponents" in keys and own and signature(own) != signature(judge):
            warnings.warn(
                f"The best checkpoint is still picked against {as_text(judge[0].player)}, as the config says. To judge "
                "the run by its own opponents, add: --set evaluation.opponent= --set evaluation.report=",
                stacklevel=2,
            )
            break


def load_config(file: Traversable, overrides: Iterable[Override] = ()) -> Config:
    return config_from(read_settings(file), file, overrides)


def config_from(settings: dict[str, Any], source: object, overrides: Iterable[Override] = ()) -> Config:
    return checked_config(overridden(settings, overrides), f"{source} or its overrides" if overrides else source)


def read_settings(file: Traversable) -> dict[str, Any]:
    with resources.as_file(file) as path:
        text = read_text(path, "config", MAX_BYTES)
    try:
        settings = _with_plain_keys(_parse_toml(text), levels=2)
    except InputError as error:
        raise InputError(f"{file} is not a valid TOML config: {str(error).rstrip('.')}.") from None
    if not settings:
        raise InputError(f"{file} has no settings. Begin from a shipped config, such as {SHIPPED / 'quick.toml'}.")
    return settings


def _parse_toml(text: str) -> dict[str, Any]:
    """TOML, with one addition: where text is not valid as it is, Python's True and False are taken too."""
    try:
        if _LONG_KEY.search(re.sub(_STRING, "s", text)):  # the parser takes quadratic time over a dotted key
            raise RecursionError
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return shallow(tomllib.loads(text, parse_float=toml_float))
        lowered = _BOOLEAN.sub(lambda match: match[0].lower() if match[1] else match[0], text)
        return shallow(tomllib.loads(lowered, parse_float=toml_float))
    except RecursionError:
        raise InputError(f"it is nested deeper than {MAX_NESTING} levels") from None
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = (text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]).strip(" \r")
        hint = next(hint for pattern, hint in _HINTS.items() if re.search(pattern, line[:200]))
        raise InputError(f"{error}, in {line[:200]!r}. {hint}") from None
    except ValueError as error:  # such as a number with thousands of digits
        raise InputError(str(error)) from None


def _with_plain_keys(table: Mapping[str, Any], levels: int = 1) -> dict[str, Any]:
    """A copy with its keys in lower case. Deeper tables name players, whose case may matter."""
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if plain_key(key) in plain:
            raise InputError(f"{key!r} is given twice")
        plain[plain_key(key)] = _with_plain_keys(value) if levels > 1 and isinstance(value, dict) else value
    return plain


def overrides_from(settings: Any) -> list[Override]:
    """From "key=value" texts, as `--set` gives them, or from a dict, whose tables are taken key by key."""
    if isinstance(settings, Mapping):
        return list(_dict_overrides(shallow(dict(settings)), ""))
    texts = [settings] if isinstance(settings, str) or not isinstance(settings, Iterable) else settings
    return [_text_override(text) for text in texts]


def _dict_overrides(table: Mapping[Any, Any], section: str) -> Iterator[Override]:
    for key, value in table.items():
        if not isinstance(key, str):
            raise InputError(f"A setting's name is text, such as 'steps' or 'ppo.games', not {shown(key)}.")
        if isinstance(value, Mapping) and not section and "." not in key:
            yield from _dict_overrides(value, f"{key}.")
        elif isinstance(value, Rules):
            yield section + key, stored_rules(value)
        elif isinstance(value, str) and value.lstrip().startswith(("[", "{", '"', "'")):
            yield section + key, parse_value(value)
        else:
            yield section + key, value


def _text_override(text: Any) -> Override:
    key, equals, value = text.partition("=") if isinstance(text, str) else ("", "", "")
    if not equals or not key.strip():
        raise InputError(f"--set takes key=value, such as steps=1e6 or ppo.games=256, not {shown(text)}.")
    return key, parse_value(value)


def parse_value(text: str) -> Any:
    """A value on a command line is TOML, or text without its quotes. A table in braces must be TOML."""
    try:
        parsed = _parse_toml(f"value = {text}")
    except InputError as error:
        if text.lstrip().startswith("{") and "=" in text:
            raise InputError(f"A table must be valid TOML: {error} In a shell, put single quotes around it.") from None
        return text.strip()
    return parsed["value"] if len(parsed) == 1 else text.strip()


def split_values(text: str) -> list[str]:
    """The values of a grid: `text` cut at each comma that is outside brackets, braces and strings."""
    values, depth, start = [], 0, 0
    for mark in re.finditer(r""""[^"]*"|'[^']*'|[][{}(),]""", text):
        depth += (mark[0] in "[{(") - (mark[0] in "]})")
        if mark[0] == "," and depth <= 0:
            values.append(text[start : mark.start()])
            start = mark.end()
    values.append(text[start:])
    require_separate_numbers(",".join("value" if "," in value else value for value in values))
    return [value.strip() for value in values if value.strip()]


def overridden(settings: dict[str, Any], overrides: Iterable[Override]) -> dict[str, Any]:
    """A copy with the changes. Of `opponents`, `partners` and `vary`, a longer key changes one entry."""
    settings = {key: dict(value) if isinstance(value, dict) else value for key, value in settings.items()}
    for key, value in overrides:
        first, *rest = key.split(".", 2)
        if not rest:
            settings[plain_key(first)] = _with_plain_keys(value) if isinstance(value, dict) else value
            continue
        section, name = settings.setdefault(plain_key(first), {}), plain_key(rest[0])
        if not isinstance(section, dict):
            raise InputError(f"--set {key}: {first.strip()} is a value, not a table.")
        if len(rest) == 1:
            section[name] = value
        elif name in ("opponents", "partners"):
            section[name] = _with_opponent(section.get(name, []), rest[1], value)
        elif name == "vary":
            others = _with_plain_keys(section[name]) if isinstance(section.get(name), dict) else {}
            section[name] = others | {plain_key(rest[1]): value}
        else:
            raise InputError(f"--set {key}: {name} is a value, not a table.")
    return settings


def _with_opponent(opponents: Any, key: str, value: Any) -> list[dict[str, Any]]:
    """Add or change one opponent. `key` is its name, perhaps followed by an option's."""
    player, _, option = key.rpartition(".")
    if player and plain_key(option) in Opponent.model_fields:
        key, value = player, {option: value}
    entries = opponent_entries(opponents)
    if isinstance(opponents, dict):  # it must not turn into a list that could mean seats
        entries = [{"weight": 1} | entry for entry in entries]
    for change in opponent_entries({key.strip().strip("\"'"): value}):
        same = [entry for entry in entries if entry["player"] == change["player"]]
        for entry in same:
            entry.update(change)
        entries += [] if same else [{"weight": 1} | change]
    return entries
