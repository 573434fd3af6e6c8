"""Sections of a config, which take values as people type them.

The values of rule options as a config has them: alone, or several with their weights.

The players that a config names.
"""

from __future__ import annotations

import contextlib
import decimal
import math
import os
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from aggravation_env import InputError
from aggravation_env.formats.rules import RULE_OPTIONS, option_value
from aggravation_env.util.checks import known_keys, shown
from aggravation_env.util.files import path_exists
from aggravation_env.util.imports import name_of

from ..text import split_weight

_GROUPED = re.compile(r"\d{1,3}(,\d{3})+")
_SHORTENED = re.compile(r"(\d{1,15}(?:\.\d{1,9})?) ?([km])", re.IGNORECASE)


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_").replace(" ", "_")


def word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def number(value: Any) -> Any:
    """1e6, "1_000_000" and "1M". True is not a number."""
    if isinstance(value, bool):
        raise InputError("it should be a number")
    if isinstance(value, str):
        if short := _SHORTENED.fullmatch(value.strip()):
            return float(decimal.Decimal(short[1]) * {"k": 10**3, "m": 10**6}[short[2].lower()])
        for read in (int, float):
            with contextlib.suppress(ValueError):
                return read(value)
    return value


def listed(value: Any) -> list[Any]:
    """A list, one value, or text with commas. A path that holds a comma is left whole."""
    if isinstance(value, str) and not path_exists(value):
        return [part.strip().strip("\"'") for part in value.strip().strip("[]()").split(",") if part.strip()]
    return list(value) if isinstance(value, list | tuple) else [value]


def _bare(annotation: Any) -> Any:
    return typing.get_args(annotation)[0] if typing.get_origin(annotation) is typing.Annotated else annotation


def _as_typed(annotation: Any, value: Any) -> Any:
    annotation = _bare(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, os.PathLike):  # as text, a bare name could mean a built-in player
        value = os.path.join(os.curdir, value) if len(Path(value).parts) == 1 else os.fspath(value)
    if origin is list and _bare(arguments[0]) in (int, float, str):
        return [_as_typed(arguments[0], item) for item in listed(value)]
    if annotation is int and isinstance(value, str) and _GROUPED.fullmatch(value.strip()):
        value = value.replace(",", "")
    return number(value) if annotation in (int, float) else value


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known_keys("key", given, keys_of(cls))
        return given

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, given: Any, about: ValidationInfo) -> Any:
        return _as_typed(cls.model_fields[str(about.field_name)].annotation, given)


def keys_of(section: type[BaseModel]) -> list[str]:
    return [name for name, field in section.model_fields.items() if not field.exclude]


_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None}


def rule_value(value: Any) -> Any:
    if isinstance(value, str):
        value = _WORDS.get(word(value), number(value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _weights(option: str, given: Any) -> dict[Any, float]:
    weights: dict[Any, float] = {}
    for text, weight in given.items() if isinstance(given, dict) else [(text, 1) for text in listed(given)]:
        value, weight = option_value(option, rule_value(text)), number(weight)
        if not isinstance(weight, int | float) or not 0 <= weight < math.inf:
            raise InputError(f"the weight of {option} = {text} should be a number from 0 up, not {shown(weight)}")
        if value in weights:
            raise InputError(f"{option} = {text} is given twice")
        weights[value] = float(weight)
    if not any(weights.values()):
        raise InputError(f"{option} should have a value with a weight above 0")
    return {value: weights[value] for value in sorted(weights, key=str) if weights[value]}


def _rule_weights(given: Any) -> dict[str, dict[Any, float]]:
    if not isinstance(given, dict):
        raise InputError("it should be a table, such as { players = [2, 3], shortcuts = { true = 3, false = 1 } }")
    options = {plain_key(str(option)): values for option, values in given.items()}
    known_keys("option", options, RULE_OPTIONS)
    return {option: _weights(option, options[option]) for option in RULE_OPTIONS if option in options}


def _stored(options: dict[str, dict[Any, float]]) -> dict[str, dict[str, float]]:
    return {option: {str(value).lower(): weights[value] for value in weights} for option, weights in options.items()}


RuleWeights = Annotated[dict[str, dict[Any, float]], PlainValidator(_rule_weights), PlainSerializer(_stored)]

SELF = "self"
MAX_OPPONENTS = 64


def as_text(given: Any) -> str:
    """How a stored config writes a player, a network or an algorithm."""
    return os.fspath(given) if isinstance(given, str | os.PathLike) else name_of(given)


class Opponent(Section):
    player: Any
    """Anything that `load_player` takes."""
    weight: float = Field(default=1.0, ge=0)
    """How often it is drawn."""
    observation: str | None = None
    """What a function or a model is shown."""
    network: Any = None
    """What builds a checkpoint's network, if that is a user's own."""
    vec_normalize: Any = None
    """For a `.zip` that was trained under `VecNormalize`: the path of its statistics, or "rewards-only"."""

    @property
    def is_self(self) -> bool:
        return isinstance(self.player, str) and self.player.strip().lower() == SELF

    def options(self) -> dict[str, str]:
        given = {"observation": self.observation, "network": self.network, "vec_normalize": self.vec_normalize}
        return {name: as_text(value) for name, value in given.items() if value is not None}


def _is_described(given: Any) -> bool:
    return isinstance(given, dict) and "player" in map(plain_key, map(str, given))


def _table_entries(table: dict[Any, Any]) -> Iterator[dict[str, Any]]:
    """TOML reads the key `model.zip` as a table in a table. Its parts are joined again here."""
    for player, given in table.items():
        if not isinstance(given, dict):
            yield {"player": player, "weight": given}
            continue
        options = {plain_key(key): value for key, value in given.items() if plain_key(key) in Opponent.model_fields}
        rest = {f"{player}.{key}": value for key, value in given.items() if plain_key(key) not in options}
        # A mistyped option, which the section will name.
        if rest and (options or any(isinstance(value, bool) for value in rest.values())):
            options, rest = {plain_key(key): value for key, value in given.items()}, {}
        if not rest:
            yield {"player": player, **options}
        yield from _table_entries(rest)


def opponent_entries(given: Any) -> list[dict[str, Any]]:
    """One table for each opponent: from a name, names with commas, a list, or a table of weights or of options."""
    if isinstance(given, dict) and not _is_described(given):
        return list(_table_entries(given))
    return [_weighed_text(item) if isinstance(given, str) else _entry(item) for item in listed(given)]


def _weighed_text(text: str) -> dict[str, Any]:
    player, weight = split_weight(text)
    return {"player": text} if weight is None else {"player": player, "weight": weight}


def _entry(given: Any) -> dict[str, Any]:
    if _is_described(given):
        return {plain_key(key): value for key, value in given.items()}
    if isinstance(given, dict):
        (entry, *others) = list(_table_entries(given)) or [{}]
        if others or not entry:
            raise InputError('it should be one player, such as "expert" or { player = "a:b", observation = "board" }')
        return entry
    return {"player": given}


def _weighted(given: Any) -> list[Opponent]:
    entries = {player_key(entry["player"]): entry for entry in opponent_entries(given)}
    drawn = [opponent for opponent in map(Opponent.model_validate, entries.values()) if opponent.weight]
    if not 0 < len(drawn) <= MAX_OPPONENTS:
        raise InputError(f"it should have 1 to {MAX_OPPONENTS} opponents with a weight above 0")
    return drawn


def player_key(player: Any) -> object:
    """Equal for the same text, or the same object."""
    return os.fspath(player) if isinstance(player, str | os.PathLike) else id(player)


def _unweighted(given: Any) -> Opponent:
    entry = _entry(given)
    opponent = Opponent.model_validate(entry)
    if "weight" in entry:
        raise InputError(f"a weight is only for the opponents of training, not for {shown(opponent.player)} here")
    if opponent.is_self:
        raise InputError(f'"{SELF}" is only an opponent in training. Name a player that stays the same')
    return opponent


def _stored_table(opponents: list[Opponent]) -> Any:
    """A table of weights or, with options, a list of tables: TOML would reorder a table that held both kinds."""
    table: dict[str, Opponent] = {}
    for opponent in opponents:
        name = as_text(opponent.player)
        table[f"<{name.strip('<>')} {len(table) + 1}>" if name in table else name] = opponent  # two lambdas, say
    if any(opponent.options() for opponent in opponents):
        return [{"player": name, "weight": opponent.weight, **opponent.options()} for name, opponent in table.items()]
    return {name: opponent.weight for name, opponent in table.items()}


def _stored_entry(opponent: Opponent) -> Any:
    name = as_text(opponent.player)
    return {"player": name, **options} if (options := opponent.options()) else name


WeightedOpponents = Annotated[list[Opponent], PlainValidator(_weighted), PlainSerializer(_stored_table)]
OneOpponent = Annotated[Opponent, PlainValidator(_unweighted), PlainSerializer(_stored_entry)]
SomeOpponents = Annotated[list[OneOpponent], Field(min_length=1, max_length=MAX_OPPONENTS), BeforeValidator(listed)]
