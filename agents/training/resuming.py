"""Find the run to go on with, and make sure that it is the same experiment. Nothing here changes a file."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from aggravation_env import InputError
from aggravation_env.common.checkpoint import LATEST, Checkpoint
from aggravation_env.common.imports import is_import_path

from .config import ALGORITHMS, Config, is_shipped
from .config_file import Override, config_from, overridden, read_settings
from .run_folder import CONFIG, RunFolder

T = TypeVar("T")
MAY_CHANGE = ("steps", "threads", "device")


class OtherSettingsError(InputError):
    """The run is of another experiment."""


@dataclasses.dataclass(frozen=True)
class Saved:
    """A run folder as it was found."""

    folder: RunFolder
    saved_at: int = 0
    latest: Checkpoint | None = None

    @classmethod
    def read(cls, path: Path) -> Saved:
        folder = RunFolder(path)
        return cls(folder, folder.saved_at(), folder.latest())

    @property
    def steps(self) -> int:
        return self.latest.steps if self.latest else 0

    def is_finished(self, config: Config) -> bool:
        return self.steps >= config.steps and (self.folder.report() or {}).get("steps") == self.steps

    def own_config(self, overrides: list[Override]) -> Config:
        """From its config file, or else from the checkpoint."""
        path = self.folder.path
        if (path / CONFIG).is_file() or not self.latest:
            return config_from(read_settings(path / CONFIG), path / CONFIG, overrides)
        settings = overridden(self.latest.config, overrides)
        if unasked := sorted(set(_code_named_in(settings)) - set(_code_named_in(overrides))):
            raise InputError(
                f"{path} has no {CONFIG}, and its checkpoint names code: {', '.join(unasked)}. A checkpoint never "
                "imports any. If you trust that code, name it: repeat the run's command with --resume and --out."
            )
        return config_from(settings, path / LATEST)

    def same_experiment(self, config: Config) -> Config:
        """`config`, if the run may go on with it."""
        path = self.folder.path
        stored = (
            self.latest.config if self.latest else read_settings(path / CONFIG) if (path / CONFIG).is_file() else None
        )
        if stored is not None and (changed := _differences(stored, config, path)):
            raise OtherSettingsError(
                f"{path} was begun with other settings for {', '.join(changed)}. Resume it with its own, or begin "
                f"a new run from its weights with --set start_from={path}."
            )
        if stored is not None and config.steps < self.steps and config.steps != stored.get("steps"):
            raise InputError(
                f"{path} has already done {self.steps:,} steps, so it cannot go on to steps = {config.steps:,}. "
                "Ask for at least as many, or leave steps out."
            )
        return config


def _code_named_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and is_import_path(value.partition("@")[0]):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            if isinstance(item, tuple) and isinstance(item[0], str):  # a key of --set may end in a player
                yield from _code_named_in(item[0].split(".", 2)[-1])
            yield from _code_named_in(item)


def _differences(stored: dict[str, Any], config: Config, path: Path) -> list[str]:
    """What a user's code is called may change: a network is known by its outputs, and an algorithm by its section."""
    shipped = is_shipped(stored.get("algorithm", "ppo"), ALGORITHMS) or is_shipped(config.algorithm, ALGORITHMS)
    if stored.get("algorithm", "ppo") != config.algorithm if shipped else config.algorithm_class.name not in stored:
        return ["algorithm"]
    before = config_from({**stored, "algorithm": config.algorithm}, path)
    free = [*MAY_CHANGE, *(["network"] if before.has_users_network and config.has_users_network else [])]
    old, new = (dict(_each_setting(one.resolved())) for one in (before, config))
    return [key for key in new | old if key not in free and new.get(key) != old.get(key)]


def _each_setting(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """As JSON, in which the order of the opponents counts."""
    for key, value in settings.items():
        for name, inner in value.items() if isinstance(value, dict) else [("", value)]:
            yield f"{key}.{name}".rstrip("."), json.dumps(inner)


def first_that_fits(attempts: Iterable[Callable[[], T]], wanted: Callable[[T], bool] = lambda _: True) -> T:
    """The first result that is of the same experiment and is `wanted`; failing that, the first of the same."""
    found: list[T] = []
    refusals: list[OtherSettingsError] = []
    for attempt in attempts:
        with contextlib.suppress(*([InputError] if found else [])):  # a fault further down the list is not in the way
            try:
                found.append(attempt())
            except OtherSettingsError as error:
                refusals.append(error)
                continue
            if wanted(found[-1]):
                return found[-1]
    if not found:
        raise refusals[0]
    return found[0]
