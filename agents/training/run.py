"""`train`: from a config to a run folder."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aggravation_env import InputError
from aggravation_env.common.checkpoint import LATEST
from aggravation_env.common.checks import flag, shown
from aggravation_env.common.extras import require_extra
from aggravation_env.common.files import PathLike

from ..folders import claimed, is_unused, new_numbered, newest_numbered

if TYPE_CHECKING:
    from .config import Config
    from .config_file import Override
    from .job import Job
    from .results import Progress, Run
    from .resuming import Saved


def require_training() -> None:
    """The modules that need this extra are imported only after it is checked, and torch only after the config is."""
    require_extra("train", "Training", "torch", "sb3_contrib", "tensorboard", "tomli_w", "matplotlib")


def train(
    config: PathLike | Mapping[str, Any] | None = None,
    *,
    settings: Mapping[str, Any] | Sequence[str] | None = None,
    out: PathLike | None = None,
    resume: PathLike | bool = False,
    network: Any = None,
    callback: Callable[[Progress], Any] | None = None,
    progress: bool = False,
) -> Run:
    """Train an agent in a run folder, choose its best checkpoint, and measure that on fresh dice.

    Args:
        config: A shipped config's name such as "quick", the path of a TOML file, or a dict of the same settings.
        settings: Changes to it, as `--set` takes them: {"steps": 1e6, "ppo.hidden": [64, 32]}. Here an opponent
            may be anything that `load_player` takes, and "algorithm" a subclass of `Algorithm`.
        out: The run folder, which must be new or empty. By default runs/NAME, then runs/NAME-2, and so on.
        resume: A run folder to go on with; `config` may then be left out. True means `out`, or else the newest
            unfinished run of this config under runs/. Only "steps", "threads" and "device" may change.
        network: A function or class that takes `(rules, observation_size)` and returns a `torch.nn.Module`; or its
            "module:name"; or "move-scorer", "track" or "mlp". Under PPO the module maps observations [n, size] to
            `(logits [n, actions], values [n])`, and the trainer masks. Under TD it maps them to logits [n, sides],
            in turn order from the side to roll. It is called more than once, and must build the same each time.
        callback: Called with a `Progress` after each checkpoint is saved. If it returns False, the run ends there
            and can be resumed. An exception that it raises passes through, and the run can be resumed too.
        progress: Show the folder and a progress bar on stderr.

    Returns:
        The `Run`.

    Raises:
        InputError: A setting, the network or a player cannot be used, or the run to resume is of another experiment.
            No file has changed.
        FileExistsError: `out` already holds something.
        FloatingPointError: The loss or the weights are no longer finite. The last good checkpoint is kept.
        KeyboardInterrupt: Ctrl-C or SIGTERM came. The run is saved first.
    """
    require_training()
    from .config_file import editions_of_config, overrides_from

    if not (callback is None or callable(callback)):
        raise InputError(f"callback must be a function of one argument, the Progress, not {shown(callback)}.")
    overrides = overrides_from(() if settings is None else settings)
    overrides += [] if network is None else [("network", network)]
    path, progress = None if out is None else _path("out", out), flag("progress", progress)
    if resume:
        saved, chosen = _run_to_resume(config, overrides, path, resume)
    else:
        if config is None:
            raise InputError("Name a config, such as: aggravation train quick")
        _require_no_run_folder(config)
        saved, chosen = None, editions_of_config(config, overrides)[0]()
        require_unused(path)
    from .job import Job

    job = Job.load(chosen, saved.latest if saved else None)
    where = saved.folder.path if saved else path or functools.partial(new_numbered, config_name(config))
    return run_job(job, saved, where, callback=callback, progress=progress)


def run_job(
    job: Job,
    saved: Saved | None,
    where: Path | Callable[[], Path],
    *,
    name: Path | None = None,
    callback: Callable[[Progress], Any] | None = None,
    progress: bool = False,
) -> Run:
    """Train in the folder `where`, which is made only once nothing can be refused. `name` is what to call it."""
    from .learner import Learner, own_torch_state
    from .loop import Trainer
    from .run_state import RunState

    with own_torch_state(job.config.threads):
        learner, state = Learner(job), RunState()
        if saved and saved.latest:
            state = saved.folder.state_of(saved.latest)
            learner.restore(saved.latest)
        path = where if isinstance(where, Path) else where()
        with claimed_as_found(path, saved):
            if progress:
                going_on = f", from {learner.steps:,} steps" if learner.steps else ""
                print(f"Training in {name or path}{going_on}", file=sys.stderr)
            return Trainer(job, learner, state, path, name or path).run(callback, progress)


@contextlib.contextmanager
def claimed_as_found(path: Path, saved: Saved | None) -> Iterator[None]:
    """Hold the folder's lock, if no other run has written to it since it was read."""
    with claimed(path):
        if not saved:
            require_unused(path)
        elif saved.folder.saved_at() != saved.saved_at:
            raise InputError(f"{path} was in use by another run a moment ago. Repeat the command.")
        yield


def config_name(config: Any) -> str:
    from .config_file import find_config

    return "run" if isinstance(config, Mapping) else find_config(config).stem


def require_unused(path: Path | None, advice: str = "") -> None:
    from .run_folder import RunFolder

    if path and not is_unused(path):
        advice = advice or ("Go on with --resume, or choose" if RunFolder(path).is_run() else "Choose")
        raise FileExistsError(f"{path} already exists, and a run never overwrites. {advice} another --out.")


def _path(name: str, given: Any) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise InputError(f"{name} must be the path of a folder, not {shown(given)}.")
    return Path(given).expanduser()


def _named_folder(given: Any) -> Path | None:
    """The folder that stands where a config could: a run's, or that of its latest checkpoint."""
    if not isinstance(given, str | os.PathLike):
        return None
    path = Path(given).expanduser()
    return path if path.is_dir() else path.parent if path.name == LATEST else None


def _require_no_run_folder(config: Any) -> None:
    from .run_folder import RunFolder

    if (folder := _named_folder(config)) and RunFolder(folder).is_run():
        raise InputError(f"{folder} is a run folder. Add --resume to go on with it.")


def _run_to_resume(config: Any, overrides: list[Override], out: Path | None, resume: Any) -> tuple[Saved, Config]:
    from .config_file import editions_of_config
    from .resuming import Saved, first_that_fits
    from .run_folder import RunFolder

    named = [] if resume is True else [_named_folder(resume) or _path("resume", resume)]
    if (folder := _named_folder(config)) and (RunFolder(folder).is_run() or not (out or named)):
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
