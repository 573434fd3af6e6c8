"""Find the run to go on with, and make sure that it is the same experiment."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, TypeVar

from aggravation_env import InputError
from aggravation_env.formats.checkpoint import Checkpoint
from aggravation_env.formats.runs import LATEST, SWEEP
from aggravation_env.util.files import user_path
from aggravation_env.util.imports import is_import_path

from ..config.opponents import Opponent
from ..config.reading import Override, config_from, named_config, overridden, read_settings
from ..config.schema import ALGORITHMS, Config
from ..config.sections import as_text
from ..folders import RUNS, claimed, is_unused
from ..identity import without_depth
from .run_folder import CONFIG, RunFolder

T = TypeVar("T")
MAY_CHANGE = ("steps", "threads", "device")
MAY_BE_TOLD = {"observation", "method", "output", "batch_size"}  # of an opponent that had none


class OtherSettingsError(InputError):
    """The run is of another experiment."""


@dataclasses.dataclass(frozen=True)
class Origin:
    """The working folder in which a run began. Its relative paths and its modules are looked for there first."""

    folder: str

    @classmethod
    def of(cls, latest: Checkpoint | None) -> Origin | None:
        """None for a new run, and for a checkpoint of format 1, which does not say."""
        folder = latest.resume.get("players", {}).get("folder") if latest and latest.resume else None
        return cls(folder) if folder else None

    def path(self, given: Any) -> Any:
        """The absolute path, if `given` is a relative one that is found in this folder. Otherwise `given` itself."""
        if not isinstance(given, str) or os.path.isabs(given) or self.folder == os.getcwd():
            return given
        path = os.path.join(self.folder, given)
        stem = without_depth(path)  # a player's path may end in a depth, or leave out .zip
        return path if any(map(os.path.exists, (path, stem, f"{stem}.zip"))) else given

    def importing(self, given: Any) -> contextlib.AbstractContextManager[Any]:
        """Work in this folder for a while, if `given` is the `module:name` of a module in it."""
        is_code = isinstance(given, str) and is_import_path(without_depth(given))
        found = is_code and PathFinder.find_spec(re.split("[.:]", given)[0], [self.folder])
        return contextlib.chdir(self.folder) if found else contextlib.nullcontext()


@dataclasses.dataclass(frozen=True)
class Saved:
    """A run folder as it was found."""

    folder: RunFolder
    saved_at: int
    latest: Checkpoint | None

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
        path, origin = self.folder.path, Origin.of(self.latest) or Origin(os.getcwd())
        if (path / CONFIG).is_file() or not self.latest:
            settings = read_settings(path / CONFIG)
            with origin.importing(settings.get("algorithm")):
                return config_from(settings, path / CONFIG, overrides)
        settings = overridden(self.latest.config, overrides)
        _require_named_by_user([settings.get("algorithm")], overrides, path)  # checking the rest imports this one
        config = config_from(settings, path / LATEST)
        named = [given for opponent in config.opponents for given in (opponent.player, *opponent.options.values())]
        _require_named_by_user([config.network, config.observation, config.reward, *named], overrides, path)
        return config

    def same_experiment(self, config: Config, sweep: Path | None = None) -> Config:
        """`config` in the run's own format, if the run may go on with it. The run may be part of a `sweep`."""
        path = self.folder.path
        if not self.latest and not (path / CONFIG).is_file():
            return config
        stored = self.latest.config if self.latest else read_settings(path / CONFIG)
        config = config.in_format(stored.get("format", 1))
        if changed := _differences(stored, config, path):
            raise OtherSettingsError(
                f"{path} was begun with other settings for {', '.join(changed)}. Begin a new run from its weights "
                f"with --set start_from={path}, or go on with its own: aggravation train --resume {sweep or path}"
            )
        if config.steps < self.steps and config.steps != stored.get("steps"):
            raise InputError(
                f"{path} has already done {self.steps:,} steps, so it cannot go on to steps = {config.steps:,}. "
                "Ask for at least as many, or leave steps out."
            )
        return config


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
    if named and (named[0] / SWEEP).is_file():
        raise InputError(f"{named[0]} is a sweep. Go on with it by: aggravation train --resume {named[0]}")
    if named and not RunFolder(named[0]).is_run():
        raise InputError(
            f"There is no run to resume in {named[0]}. Check the name, or leave --resume out to begin one."
        )
    if config is None:
        if not named:
            raise InputError("Name the run folder to resume, such as: aggravation train --resume runs/quick")
        saved = Saved.read(named[0])
        return saved, saved.same_experiment(saved.own_config(overrides))
    name, wanted = named_config(config, overrides)
    if not (folders := named[:1] or [path for path in newest_numbered(name) if RunFolder(path).is_run()]):
        raise InputError(f"There is no run of {name} under runs/ to resume. Name its folder.")

    def read(folder: Path) -> tuple[Saved, Config]:
        saved = Saved.read(folder)
        return saved, saved.same_experiment(wanted)

    return newest_unfinished(folders, read, lambda found: found[0].is_finished(found[1]))


def named_folder(given: Any) -> Path | None:
    """The folder that is given in place of a config, or that of a `latest.safetensors` given there."""
    if not isinstance(given, str | os.PathLike) or not given:
        return None
    path = user_path(given)
    return path if path.is_dir() else path.parent if path.name == LATEST else None


def named_sweep(config: str, out: Path | None) -> Path | None:
    """The sweep whose folder is given in place of a config, or as `out` without a config."""
    folder = named_folder(config or out)
    return folder if folder and (folder / SWEEP).is_file() else None


def newest_numbered(name: str) -> list[Path]:
    """The folders that `new_numbered` may have made, beginning with the one that was trained in last."""
    pattern = re.compile(rf"{re.escape(name)}(?:-(\d+))?")
    numbers = {path: int(match[1] or 1) for path in RUNS.glob("*/") if (match := pattern.fullmatch(path.name))}

    def last_saved(folder: Path) -> tuple[float, int]:
        return max(path.stat().st_mtime for path in [*folder.rglob(LATEST)] or [folder]), numbers[folder]

    return sorted(numbers, key=last_saved, reverse=True)


def newest_unfinished(folders: list[Path], read: Callable[[Path], T], is_finished: Callable[[T], bool]) -> T:
    """What `read` gives for the first unfinished folder with the same settings, or else for the first finished one."""
    finished, refusals = list[T](), list[InputError]()
    for folder in folders:
        try:
            found = read(folder)
        except InputError as error:
            if not finished and not isinstance(error, OtherSettingsError):  # this one was meant, and cannot go on
                raise
            refusals.append(error)
            continue
        if not is_finished(found):
            return found
        finished.append(found)
    if not finished:
        raise refusals[0]
    return finished[0]


@contextlib.contextmanager
def claimed_as_found(path: Path, saved: Saved | None) -> Iterator[None]:
    """Hold the folder's lock, if no other run has written to it since it was read."""
    with claimed(path):
        if not saved:
            require_unused(path)
        elif saved.folder.saved_at() != saved.saved_at:
            raise InputError(f"{path} was in use by another run a moment ago. Repeat the command.")
        yield


def require_unused(path: Path | None, advice: str = "") -> None:
    if path and not is_unused(path):
        advice = advice or ("Go on with --resume, or choose" if RunFolder(path).is_run() else "Choose")
        raise FileExistsError(f"{path} already exists, and a run never overwrites. {advice} another --out.")


def _require_named_by_user(given: list[Any], overrides: list[Override], path: Path) -> None:
    """Refuse each `module:name` that only the checkpoint has."""
    asked = [value for _, value in overrides if isinstance(value, str)]
    names = {without_depth(name) for name in given if isinstance(name, str)}
    if unasked := sorted(name for name in names if is_import_path(name) and name not in asked):
        raise InputError(
            f"{path} has no {CONFIG}, and its checkpoint names code: {', '.join(unasked)}. A checkpoint never "
            "imports any. If you trust that code, name it: repeat the run's command with --resume and --out."
        )


def _differences(stored: dict[str, Any], config: Config, path: Path) -> list[str]:
    """The keys that differ. A user's code may be renamed: its outputs identify it, or an algorithm's section."""
    algorithm = stored.get("algorithm", "ppo")
    is_shipped = algorithm in ALGORITHMS or config.algorithm in ALGORITHMS
    if not (algorithm == config.algorithm if is_shipped else config.algorithm_class.name in stored):
        return ["algorithm"]
    before = config_from({**stored, "algorithm": config.algorithm}, path).in_format(config.format)
    free = [*MAY_CHANGE, *(["network"] if before.has_users_network and config.has_users_network else [])]
    free += ["observation"] if before.has_users_observation and config.has_users_observation else []
    free += [f"{config.algorithm_class.name}.reward"] if before.reward and config.reward else []
    old, new = (dict(_each_setting(one.resolved())) for one in (before, config))
    earlier = before.opponents_by_key
    free += [key for key, now in config.opponents_by_key.items() if _is_only_told_more(earlier[key], now)]
    return [key for key in new | old if key not in free and new.get(key) != old.get(key)]


def _is_only_told_more(before: list[Opponent], now: list[Opponent]) -> bool:
    """Whether the opponents are the same but for added `MAY_BE_TOLD`. Their digests show if they play as they did."""

    def stated(opponent: Opponent) -> dict[str, Any]:
        about = {"player": as_text(opponent.player), "weight": opponent.weight, "seat": opponent.seat}
        return about | opponent.stored_options()

    pairs = list(zip(map(stated, before), map(stated, now), strict=False))
    return len(before) == len(now) and all(
        old.items() <= new.items() and new.keys() - old.keys() <= MAY_BE_TOLD for old, new in pairs
    )


def _each_setting(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Dotted keys with their values as JSON, so that the order of the opponents counts."""
    for key, value in settings.items():
        for name, inner in value.items() if isinstance(value, dict) else [("", value)]:
            yield f"{key}.{name}".rstrip("."), json.dumps(inner)
