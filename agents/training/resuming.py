"""Find the run to go on with, and make sure that it is the same experiment. Nothing here changes a file."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from aggravation_env import InputError
from aggravation_env.formats.checkpoint import Checkpoint
from aggravation_env.formats.runs import LATEST
from aggravation_env.util.files import user_path
from aggravation_env.util.imports import is_import_path

from ..config.reading import Override, config_from, config_name, editions_of_config, overridden, read_settings
from ..config.schema import ALGORITHMS, Config, is_shipped
from ..folders import newest_numbered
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
        _require_named_by_user([settings.get("algorithm")], overrides, path)  # reading the others imports this one
        config = config_from(settings, path / LATEST)
        named = [given for opponent in config.opponents for given in (opponent.player, opponent.network)]
        _require_named_by_user([config.network, *named], overrides, path)
        return config

    def same_experiment(self, config: Config) -> Config:
        """`config` in the run's own format, if the run may go on with it."""
        path = self.folder.path
        if not self.latest and not (path / CONFIG).is_file():
            return config
        stored = self.latest.config if self.latest else read_settings(path / CONFIG)
        config = config.in_format(stored.get("format", 1))
        if changed := _differences(stored, config, path):
            raise OtherSettingsError(
                f"{path} was begun with other settings for {', '.join(changed)}. Resume it with its own, or begin "
                f"a new run from its weights with --set start_from={path}."
            )
        if config.steps < self.steps and config.steps != stored.get("steps"):
            raise InputError(
                f"{path} has already done {self.steps:,} steps, so it cannot go on to steps = {config.steps:,}. "
                "Ask for at least as many, or leave steps out."
            )
        return config


def _require_named_by_user(given: list[Any], overrides: list[Override], path: Path) -> None:
    """Refuse each `module:name` that only the checkpoint has."""
    asked = re.findall(r"[\w.]+:[\w.]+", " ".join(f"{key.split('.', 2)[-1]} {value!r}" for key, value in overrides))
    names = {name.partition("@")[0] for name in given if isinstance(name, str)}
    if unasked := sorted(name for name in names if is_import_path(name) and name not in asked):
        raise InputError(
            f"{path} has no {CONFIG}, and its checkpoint names code: {', '.join(unasked)}. A checkpoint never "
            "imports any. If you trust that code, name it: repeat the run's command with --resume and --out."
        )


def _differences(stored: dict[str, Any], config: Config, path: Path) -> list[str]:
    """What a user's code is called may change: a network is known by its outputs, and an algorithm by its section."""
    shipped = is_shipped(stored.get("algorithm", "ppo"), ALGORITHMS) or is_shipped(config.algorithm, ALGORITHMS)
    same = stored.get("algorithm", "ppo") == config.algorithm if shipped else config.algorithm_class.name in stored
    if not same:
        return ["algorithm"]
    before = config_from({**stored, "algorithm": config.algorithm}, path).in_format(config.format)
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


def named_folder(given: Any) -> Path | None:
    """The folder that stands where a config could: a run's, or that of its latest checkpoint."""
    if not isinstance(given, str | os.PathLike) or not given:
        return None
    path = user_path(given)
    return path if path.is_dir() else path.parent if path.name == LATEST else None


def run_to_resume(
    config: Any, overrides: list[Override], out: Path | None, resume: Path | None
) -> tuple[Saved, Config]:
    """The run that `train`'s arguments mean, and the config to go on with."""
    named = [named_folder(resume) or resume] if resume else []
    if (folder := named_folder(config)) and (RunFolder(folder).is_run() or not (out or named)):
        config, named = None, [*named, folder]
    named += [out] if out else []
    if len({path.resolve() for path in named}) > 1:
        raise InputError(f"A run goes on in its own folder. Name one of {' and '.join(map(str, named))}.")
    if named and not RunFolder(named[0]).is_run():
        raise InputError(
            f"There is no run to resume in {named[0]}. Check the name, or leave --resume out to begin a new one. "
            "For a sweep, repeat its command with --resume."
        )
    if config is None:
        if not named:
            raise InputError("Name the run folder to resume, such as: aggravation train --resume runs/quick")
        saved = Saved.read(named[0])
        return saved, saved.same_experiment(saved.own_config(overrides))
    editions, name = editions_of_config(config, overrides), config_name(config)
    folders = named[:1] or [path for path in newest_numbered(name) if RunFolder(path).is_run()]
    if not folders:
        raise InputError(f"There is no run of {name} under runs/ to resume. Name its folder.")

    def attempt(folder: Path, edition: Callable[[], Config]) -> tuple[Saved, Config]:
        saved = Saved.read(folder)
        return saved, saved.same_experiment(edition())

    attempts = (functools.partial(attempt, folder, edition) for folder in folders for edition in editions)
    return first_that_fits(attempts, lambda found: not found[0].is_finished(found[1]))
