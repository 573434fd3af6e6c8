"""The values of rule options as a config has them: alone, or several with their weights."""

from __future__ import annotations

import math
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from aggravation_env import InputError
from aggravation_env.common.checks import known_keys, shown
from aggravation_env.common.varied_rules import RULE_OPTIONS, option_value

from .typed import listed, number, plain_key, word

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
