"""From settings to a `Config`, with an error that explains each mistake."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from pydantic import ValidationError

from aggravation_env import InputError, get_task
from aggravation_env.common.checkpoint import POLICY
from aggravation_env.common.checks import known_keys, shown
from aggravation_env.common.varied_rules import RULE_OPTIONS

from .config import ALGORITHMS, WIDTHS, Config, Evaluation, algorithm_class, algorithm_name, is_shipped
from .opponents import as_text
from .overrides import Override, overridden
from .task_settings import held_to_task, section_with_task_defaults, with_task_defaults
from .typed import Section, keys_of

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
