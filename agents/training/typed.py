"""Sections of a config, which take values as people type them."""

from __future__ import annotations

import contextlib
import decimal
import os
import re
import typing
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator

from aggravation_env import InputError
from aggravation_env.common.checks import known_keys
from aggravation_env.common.files import path_exists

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
