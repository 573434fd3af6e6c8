"""`train`: from a config to a run folder."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aggravation_env import InputError
from aggravation_env.util.checks import flag, shown
from aggravation_env.util.files import PathLike, user_path
from aggravation_env.util.imports import require_extra

from ..config.reading import Override, named_config, overrides_from
from ..folders import new_numbered
from .results import Progress, Run
from .resuming import Saved, named_folder, require_unused, run_to_resume
from .run_folder import RunFolder

if TYPE_CHECKING:
    from .job import Job


def require_training() -> None:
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
            "module:name"; or "move-scorer", "track", "pooled" or "mlp". Under PPO the module maps observations
            [n, size] to `(logits [n, actions], values [n])`, and the trainer masks. Under TD it maps them to logits
            [n, sides], in turn order from the side to roll. It is called more than once, and must build the same
            each time.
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
        KeyboardInterrupt: Ctrl-C or SIGTERM came. The run is saved first, after the update that is under way. A
            second signal does not wait for that.
    """
    require_training()
    if not (callback is None or callable(callback)):
        raise InputError(f"callback must be a function of one argument, the Progress, not {shown(callback)}.")
    overrides = overrides_from(() if settings is None else settings)
    overrides += [] if network is None else [("network", network)]
    path, progress = None if out is None else user_path(out, "out"), flag("progress", progress)
    job, saved, name = planned_run(config, overrides, path, resume)
    from .learner import Learner, own_torch_state
    from .loop import Trainer

    with own_torch_state(job.config):
        learner = Learner(job, saved.latest if saved else None)  # the last that can refuse, so then a folder is made
        path = saved.folder.path if saved else path or new_numbered(name)
        return Trainer(learner, path, saved).run(callback, progress)


def planned_run(
    config: Any, overrides: list[Override], out: Path | None, resume: PathLike | bool, on_ray: bool = False
) -> tuple[Job, Saved | None, str]:
    """The job that `train`'s arguments mean, with the run that it goes on from, or else the name for a new one."""
    if resume:
        name = ""
        saved, chosen = run_to_resume(config, overrides, out, None if resume is True else user_path(resume, "resume"))
    else:
        if config is None:
            raise InputError("Name a config, such as: aggravation train quick")
        if (folder := named_folder(config)) and RunFolder(folder).is_run():
            raise InputError(f"{folder} is a run folder. Add --resume to go on with it.")
        (name, chosen), saved = named_config(config, overrides), None
        require_unused(out)
    from .job import Job  # only now, since it imports torch

    return Job.load(chosen, saved.latest if saved else None, on_ray=on_ray), saved, name
