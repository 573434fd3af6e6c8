"""The parts that a config is made of: typed values, and the base of each algorithm's section.

Pydantic converts and checks all values. The functions here only spell out the short forms that people type.
"""

from __future__ import annotations

import os
import re
import typing
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from aggravation_env import InputError
from aggravation_env.formats.rules import RULE_OPTIONS, option_value
from aggravation_env.util.checks import known_keys
from aggravation_env.util.files import path_exists
from aggravation_env.util.imports import is_import_path, name_of

from ..text import GROUPED_NUMBER

MAX_SAMPLES = 1 << 18

# In a list: 100,000, 1,536 and the powers of two that are written with a comma. Not 256,128.
_GROUPED_IN_LIST = re.compile(r"(?<![\w.])(\d+,0\d+|([1-9],\d{3}|16,384|32,768|65,536|262,144|524,288)(?![\d.e]))")
_SHORT = re.compile(r"\s*([\d.]+) ?(k|m|e[+-]?\d+)\s*", re.IGNORECASE)
_EXPONENTS = {"k": "e3", "m": "e6"}
_RULE_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None}


class _GroupedFloat(float):
    """A float that TOML text wrote like 100.000. That is fine for a rate, and ambiguous for a count."""


def toml_float(text: str) -> float:
    return _GroupedFloat(text) if GROUPED_NUMBER.fullmatch(text) else float(text)


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_").replace(" ", "_")


def word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def as_text(given: Any) -> str:
    """How a stored config writes a player, a network or an algorithm."""
    return os.fspath(given) if isinstance(given, str | os.PathLike) else name_of(given)


def _number(value: Any) -> Any:
    """Spell out "1e6", "1.5k" and "1M". Pydantic would take True for 1."""
    if isinstance(value, bool):
        raise InputError("it should be a number")
    if isinstance(value, str) and (short := _SHORT.fullmatch(value)):
        return float(short[1] + _EXPONENTS.get(short[2].lower(), short[2]))
    return value


def _count(value: Any) -> Any:
    """A count or a weight, whose point or comma could group thousands."""
    text = f"{value:.3f}" if isinstance(value, _GroupedFloat) else value
    if isinstance(text, str) and GROUPED_NUMBER.fullmatch(text):
        raise InputError(
            f"in {text.strip()}, the point or comma may or may not separate thousands. Write "
            f"{re.sub('[.,]', '_', text.strip())} if it does, and else leave out the zeros after the point"
        )
    return _number(value)


def require_separate_numbers(text: str) -> None:
    """Refuse a list in which a comma could be part of a number."""
    if found := _GROUPED_IN_LIST.search(text):
        raise InputError(
            f"{found[0]} could be one number or two. Write one number without a comma, as 1024 or 0.5, and two with "
            "a space after the comma"
        )


def as_list(value: Any) -> list[Any]:
    """From a list, one value, or text with commas. A path that holds a comma is left whole."""
    if isinstance(value, str) and not path_exists(value):
        require_separate_numbers(value)
        return [part.strip().strip("\"'") for part in value.strip().strip("[]()").split(",") if part.strip()]
    return list(value) if isinstance(value, list | tuple) else [value]


def _spelt_out(kind: Any, value: Any) -> Any:
    """`value` in a form that pydantic takes for the type `kind`."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, os.PathLike):  # as text, a bare name could mean a built-in player
        value = os.path.join(os.curdir, value) if len(Path(value).parts) == 1 else os.fspath(value)
    if typing.get_origin(kind) is list:
        (item,) = typing.get_args(kind)
        item = typing.get_args(item)[0] if typing.get_origin(item) is Annotated else item
        return [_spelt_out(item, one) for one in as_list(value)] if item in (int, float, str) else value
    return _count(value) if kind in (int, int | None) else _number(value) if kind is float else value


def keys_of(section: type[BaseModel]) -> list[str]:
    return [name for name, field in section.model_fields.items() if not field.exclude]


class Section(BaseModel):
    """A table of a config. The fields of a user's subclass take the short forms too."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known_keys("key", given, keys_of(cls))
        return given

    @field_validator("*", mode="before")
    @classmethod
    def _spell_out(cls, given: Any, about: ValidationInfo) -> Any:
        field = cls.model_fields[str(about.field_name)]
        return given if _IS_WEIGHT in field.metadata else _spelt_out(field.annotation, given)


_IS_WEIGHT = BeforeValidator(_count)
Weight = Annotated[float, Field(ge=0), _IS_WEIGHT]
Widths = Annotated[list[Annotated[int, Field(ge=1, le=2048)]], Field(min_length=1, max_length=8)]


def rule_value(value: Any) -> Any:
    """The value of an option of `Rules`, which may be text: a key of a table always is."""
    if isinstance(value, str):
        value = int(value) if value.strip().isdecimal() else _RULE_WORDS.get(word(value), value)
    return int(_count(value)) if isinstance(value, float) and value.is_integer() else value


def _as_weight_tables(given: Any) -> dict[str, dict[Any, Any]]:
    if not isinstance(given, dict):
        raise InputError("it should be a table, such as { players = [2, 3], shortcuts = { true = 3, false = 1 } }")
    options = {plain_key(str(option)): values for option, values in given.items()}
    known_keys("option", options, RULE_OPTIONS)
    tables: dict[str, dict[Any, Any]] = {option: {} for option in RULE_OPTIONS if option in options}
    for option, values in options.items():
        for text, weight in values.items() if isinstance(values, dict) else [(text, 1) for text in as_list(values)]:
            if (value := option_value(option, rule_value(text))) in tables[option]:
                raise InputError(f"{option} = {text} is given twice")
            tables[option][value] = weight
    return tables


def _drawn_values(weights: dict[Any, float]) -> dict[Any, float]:
    if not any(weights.values()):
        raise InputError("it should have a value with a weight above 0")
    return {value: weights[value] for value in sorted(weights, key=str) if weights[value]}


def _stored_weights(options: dict[str, dict[Any, float]]) -> dict[str, dict[str, float]]:
    return {option: {str(value).lower(): weights[value] for value in weights} for option, weights in options.items()}


# For options of the rules, the weight of each of their values.
RuleWeights = Annotated[
    dict[str, Annotated[dict[Any, Weight], AfterValidator(_drawn_values)]],
    BeforeValidator(_as_weight_tables),
    PlainSerializer(_stored_weights),
]


class AlgorithmSettings(Section):
    """An algorithm's section of the config: a pydantic model, to which a subclass adds its own fields.

    Attributes:
        games: Games played side by side.
        rollout: Steps of each game between updates.
        batch_size: The most steps in one gradient step.
        learning_rate: The optimizer's rate at the start.
        final_learning_rate: The rate falls in a straight line to this.
        hidden: The layers of a shipped network.
    """

    games: int = Field(default=512, ge=1, le=65_536)
    rollout: int = Field(default=32, ge=1, le=4096)
    batch_size: int = Field(default=2048, ge=2, le=32_768)
    learning_rate: float = Field(default=0.002, gt=0)
    final_learning_rate: float = Field(default=0.00002, ge=0)
    hidden: Widths = [128, 64]

    @model_validator(mode="after")
    def _fit_in_memory(self) -> Self:
        if not 2 <= self.games * self.rollout <= MAX_SAMPLES:
            raise InputError(f"games times rollout must be from 2 to {MAX_SAMPLES:,}")
        return self

    def varied_rules(self) -> dict[str, list[Any]]:
        """Override it to train for many rules: options of `Rules` with their values, such as `{"players": [2, 3]}`.

        The algorithm's `rule_sets` are then all combinations that make a game. It must call the network as
        `network(observations, rules)`, and the checkpoints play all those rules.
        """
        return {}


def _reward_function(given: Any) -> Any:
    """Nothing is imported here, since a checkpoint's settings are checked too."""
    is_text = isinstance(given, str)
    if given is None or (is_text and not given):
        return None
    if callable(given) or (is_text and (is_import_path(given) or given.startswith("<"))):
        return given
    raise InputError("it should be a function of states and actions. Write rewards:hits for hits() in rewards.py")


class RewardSettings(AlgorithmSettings):
    """A second base class for the settings of an algorithm that hands a user's reward function to its games.

    Attributes:
        reward: The function, as in `StepOptions`, or None. A config names it as "module:name". The trainer imports it,
            and refuses to resume a run with another.
    """

    reward: Annotated[Any, AfterValidator(_reward_function), PlainSerializer(as_text)] = None
