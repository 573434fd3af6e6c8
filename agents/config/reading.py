"""TOML as people type and paste it.

Changes to a config's settings, from `--set` or from the `settings` of `train`.

From settings to a `Config`, with an error that explains each mistake.

Find a config, in a file or among those that ship, and read it.
"""

from __future__ import annotations

import copy
import functools
import os
import re
import tomllib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from aggravation_env import InputError, Rules, get_task
from aggravation_env.formats.checkpoint import POLICY
from aggravation_env.formats.rules import RULE_OPTIONS, stored_rules
from aggravation_env.util.checks import known_keys, nearest, shown
from aggravation_env.util.files import MAX_NESTING, PathLike, read_text, shallow, shipped_folder, user_path

from .schema import (
    ALGORITHMS,
    WIDTHS,
    Config,
    Evaluation,
    algorithm_class,
    algorithm_name,
    held_to_task,
    is_shipped,
    section_with_task_defaults,
    with_task_defaults,
)
from .sections import Opponent, Section, as_text, keys_of, opponent_entries, plain_key

_BARE_BOOL = re.compile(r"^([^#\"'\n]*=\s*)(true|false)\b", re.IGNORECASE | re.MULTILINE)
_PASTED_SPACE = re.compile(r"^[^\"'\n]+", re.MULTILINE)  # a line up to its first string
_LONG_KEY = re.compile(rf"^[ \t\[]*(?:[^.=#\n]*\.){{{MAX_NESTING}}}", re.MULTILINE)
_STRAIGHT_QUOTES = str.maketrans("\u201c\u201d\u201e\u00ab\u00bb\u2018\u2019\u201a", '"""""\'\'\'')
# A string or a comment, to be skipped; or a player as a key, such as runs/a or bots:act, without its quotes.
_PLAYER_KEY = re.compile(
    r""""[^"\n]*"|'[^'\n]*'|#.*|(?<![^\s{,])(?=[\w.-]{0,300}[/:@\\~])([\w./:@\\~-]{1,300})(?=[ \t]*=)"""
)


def parse_toml(text: str) -> dict[str, Any]:
    """Valid TOML is taken as it is. Other text gets a second try, with its quotes mended."""
    try:
        return _parse(text)
    except InputError:
        straight = text.translate(_STRAIGHT_QUOTES)
        return _parse(_PLAYER_KEY.sub(lambda match: f"'{match[1]}'" if match[1] else match[0], straight))


def parse_value(text: str) -> Any:
    """A value on a command line: TOML if it is that, and else the text."""
    try:
        parsed = parse_toml(f"value = {text}")
    except InputError:
        return text.strip()
    return parsed["value"] if len(parsed) == 1 else text.strip()


def unquoted(key: str) -> str:
    straight = key.strip().translate(_STRAIGHT_QUOTES)
    return key.strip()[1:-1] if len(straight) > 1 and straight[0] == straight[-1] in "\"'" else key.strip()


def split_values(text: str) -> list[str]:
    """Cut at each comma that is outside brackets, braces and strings."""
    values, depth, start = [], 0, 0
    for mark in re.finditer(r""""[^"]*"|'[^']*'|[][{}(),]""", text.translate(_STRAIGHT_QUOTES)):
        depth += (mark[0] in "[{(") - (mark[0] in "]})")
        if mark[0] == "," and depth <= 0:
            values.append(text[start : mark.start()])
            start = mark.end()
    return [value.strip() for value in [*values, text[start:]] if value.strip()]


def _parse(text: str) -> dict[str, Any]:
    try:
        if _LONG_KEY.search(text):  # the parser takes quadratic time over a dotted key
            raise RecursionError
        text = _PASTED_SPACE.sub(lambda match: match[0].replace("\xa0", " "), text)
        return shallow(tomllib.loads(_BARE_BOOL.sub(lambda match: match[1] + match[2].lower(), text)))
    except RecursionError:
        raise InputError(f"it is nested deeper than {MAX_NESTING} levels") from None
    except ValueError as error:
        raise InputError(str(error)) from None


Override = tuple[str, Any]  # a dotted key and its value


def with_plain_keys(table: Mapping[str, Any], levels: int = 2) -> dict[str, Any]:
    """A copy with its keys in lower case. Deeper tables name players, whose case may matter."""
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if plain_key(key) in plain:
            raise InputError(f"{key!r} is given twice")
        plain[plain_key(key)] = with_plain_keys(value, 1) if levels > 1 and isinstance(value, dict) else value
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
        else:
            looks_like_toml = isinstance(value, str) and (
                value.lstrip()[:1] in ("[", "{") or unquoted(value) != value.strip()
            )
            yield section + key, parse_value(value) if looks_like_toml else value


def _text_override(text: Any) -> Override:
    key, equals, value = text.partition("=") if isinstance(text, str) else ("", "", "")
    if not equals or not key.strip():
        raise InputError(f"--set takes key=value, such as steps=1e6 or ppo.games=256, not {shown(text)}.")
    return key, parse_value(value)


def overridden(settings: dict[str, Any], overrides: Iterable[Override]) -> dict[str, Any]:
    settings = {key: copy.copy(value) if isinstance(value, dict) else value for key, value in settings.items()}
    for key, value in overrides:
        first, *rest = key.split(".", 2)
        if not rest:
            settings[plain_key(first)] = with_plain_keys(value, 1) if isinstance(value, dict) else value
            continue
        section, name = settings.setdefault(plain_key(first), {}), plain_key(rest[0])
        if not isinstance(section, dict) or (rest[1:] and name not in _TABLES):
            holder = rest[0] if isinstance(section, dict) else first
            raise InputError(f"--set {key}: {holder.strip()} is a value, not a table.")
        section[name] = _TABLES[name](section.get(name), rest[1], value) if rest[1:] else value
    return settings


def _with_opponent(opponents: Any, key: str, value: Any) -> list[dict[str, Any]]:
    """Add or change one opponent. `key` is its name, perhaps followed by an option's."""
    player, _, option = key.rpartition(".")
    is_option = player and plain_key(option) in Opponent.model_fields
    entries = opponent_entries([] if opponents is None else opponents)
    for change in opponent_entries({unquoted(player): {option: value}} if is_option else {unquoted(key): value}):
        same = [entry for entry in entries if entry["player"] == change["player"]]
        same[0].update(change) if same else entries.append(change)
    return entries


def _with_option(vary: Any, option: str, values: Any) -> dict[str, Any]:
    """Add or replace the values of one option of the rules."""
    return {**(with_plain_keys(vary, 1) if isinstance(vary, dict) else {}), plain_key(option): values}


_TABLES = {"opponents": _with_opponent, "vary": _with_option}  # settings of which `--set` can change one entry

S = TypeVar("S", bound=Section)


def config_from(settings: dict[str, Any], source: object, overrides: Iterable[Override] = ()) -> Config:
    """Check the settings. A mistake outside the algorithm's section is told before torch is imported."""
    settings, source = overridden(settings, overrides), f"{source} or its overrides" if overrides else source
    chosen = algorithm_name(settings.get("algorithm", "ppo"))
    own_name = chosen if is_shipped(chosen, ALGORITHMS) else algorithm_class(chosen).name
    sections = {name: settings.pop(name) for name in (*ALGORITHMS, own_name) if name in settings}
    try:
        known_keys("key", settings, dict.fromkeys([*keys_of(Config), *ALGORITHMS, own_name]))
    except InputError as error:
        raise InputError(f"Bad setting in {source}: {error}{_belongs_elsewhere(str(error))}") from None
    config, algorithm, own = _checked(Config, settings, source), algorithm_class(chosen), sections.pop(own_name, {})
    if task := config.task and get_task(config.task):
        config = _checked(Config, with_task_defaults(task, settings), source)
        own = section_with_task_defaults(task, algorithm.Settings, own)
    config = config.for_algorithm(algorithm, _checked(algorithm.Settings, own, source, own_name))
    config = held_to_task(task, config) if task else config
    for name, section in sections.items():
        _checked(algorithm_class(name).Settings, section, source, name)
        warnings.warn(f'[{name}] has no effect, since algorithm = "{as_text(chosen)}".', stacklevel=2)
    for warning in _warnings_about(config, settings):
        warnings.warn(warning, stacklevel=2)
    return config


def _warnings_about(config: Config, settings: dict[str, Any]) -> Iterator[str]:
    """Settings that are allowed, and probably not meant."""
    section, learning = config.algorithm_class.name, config.learning
    for key in sorted(WIDTHS & learning.model_fields_set if config.has_users_network else ()):
        yield f"{section}.{key} has no effect, since the network is your own."
    if learning.final_learning_rate > learning.learning_rate and "final_learning_rate" not in learning.model_fields_set:
        yield f"The learning rate will rise to {learning.final_learning_rate:g}. Set {section}.final_learning_rate too."
    if "arms" in settings.get("rules", {}) and config.board_follows_players:
        yield "rules.arms is not kept: each number of players takes its usual board. To choose, vary arms too."
    if config.algorithm_class.learns == POLICY and config.observation in ("values", "marbles"):
        yield f'The observation "{config.observation}" has no die, so a policy cannot tell moves apart. Try "board".'


def _checked(model: type[S], table: Any, source: object, *section: str) -> S:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        faults = (_explain(fault, section) for fault in error.errors()[:3])
        raise InputError(f"Bad setting in {source}: {' '.join(faults)}") from None


def _explain(error: Any, section: tuple[str, ...]) -> str:
    where = ".".join(map(str, [*section, *error["loc"]]))
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    if isinstance(error["input"], dict):
        return f"{f'[{where}] ' if where else ''}{message}.{_belongs_elsewhere(message)}"
    return f"{where} = {shown(error['input'])}: {message}."


def _belongs_elsewhere(message: str) -> str:
    unknown = re.match(r"Unknown key '(\w+)'", message)
    if not unknown:
        return ""
    sections = {name: keys_of(algorithm_class(name).Settings) for name in ALGORITHMS}
    sections |= {"rules": list(RULE_OPTIONS), "evaluation": keys_of(Evaluation)}
    homes = [f"{name}.{unknown[1]}" for name, keys in sections.items() if unknown[1] in keys]
    homes += [f"{unknown[1]}, outside any section"] if unknown[1] in keys_of(Config) else []
    return f" There is {' and '.join(homes)}." if homes else ""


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
