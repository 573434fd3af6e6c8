"""What `task` in a config means: it supplies the settings that a task of the benchmark fixes, and refuses others."""

from __future__ import annotations

from typing import Any

from aggravation_env import InputError, Task
from aggravation_env.common.stored_rules import stored_rules

from .algorithm import AlgorithmSettings
from .config import Config
from .typed import keys_of


def _fixed_in_section(task: Task, section: type[AlgorithmSettings]) -> dict[str, Any]:
    """Those of the environment's options that an algorithm takes under the same name."""
    options = task.options | {"opponents": {task.opponent: 1.0}}
    return {key: options[key] for key in ("opponents", "shaping", "skip_forced") if key in keys_of(section)}


def with_task_defaults(task: Task, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings outside the algorithm's section."""
    defaults = {
        "observation": task.options["observation"],
        "rules": stored_rules(task.rules),
        "evaluation": {"opponent": task.opponent, "report": [task.opponent]},
    }
    return settings | {key: _over(default, settings.get(key, default)) for key, default in defaults.items()}


def section_with_task_defaults(task: Task, section: type[AlgorithmSettings], table: Any) -> Any:
    return _over(_fixed_in_section(task, section), table)


def _over(default: Any, given: Any) -> Any:
    return default | given if isinstance(default, dict) and isinstance(given, dict) else given


def held_to_task(task: Task, config: Config) -> Config:
    """`config` with as many steps as the budget allows, unless it asks for fewer."""
    name, resolved = config.algorithm_class.name, config.resolved()
    fixed = {"rules": task.rules, "observation": task.options["observation"], "start_from": ""}
    found = {key: getattr(config, key) for key in fixed}
    for key, value in _fixed_in_section(task, type(config.learning)).items():
        fixed[f"{name}.{key}"], found[f"{name}.{key}"] = value, resolved[name][key]
    advice = "Leave it out, or leave the task out."
    for key in fixed:
        if found[key] != fixed[key]:
            raise InputError(f"{task.id} fixes {key} = {fixed[key]!r}, so it cannot be {found[key]!r}. {advice}")
    if config.varied_rules:
        raise InputError(f"{task.id} has one set of rules, and {name} varies them. Use another algorithm.")
    rollout = config.learning.games * config.learning.rollout
    most = task.budget // rollout * rollout
    if "steps" not in config.model_fields_set:
        return config.model_copy(update={"steps": most})
    if config.steps > most:
        raise InputError(
            f"{task.id} has a budget of {most:,} steps in whole rollouts, so steps cannot be {config.steps:,}. {advice}"
        )
    return config
