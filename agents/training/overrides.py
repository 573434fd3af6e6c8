"""Changes to a config's settings, from `--set` or from the `settings` of `train`."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from aggravation_env import InputError, Rules
from aggravation_env.common.checks import shown
from aggravation_env.common.files import shallow
from aggravation_env.common.stored_rules import stored_rules

from .opponents import Opponent, opponent_entries
from .toml_text import parse_value, unquoted
from .typed import plain_key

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
