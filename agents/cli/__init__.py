"""The `aggravation` command. Each command imports the game only when it runs, so that help is quick."""

from __future__ import annotations

import atexit
import errno
import gc
import io
import os
import re
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from ..interrupts import DivergedError, exit_soon_after_ctrl_c
from . import (
    benchmark,
    cross_play,
    dataset,
    evaluate,
    exploit,
    export,
    grade,
    learning_curve,
    payoffs,
    play,
    replay,
    solve,
    tournament,
    train,
)

FAILED, BAD_INPUT = 1, 2
_ADDRESS = re.compile(r"auto|local|ray://\S+|\S+:\d+")  # of a Ray cluster

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    train.train,
    evaluate.evaluate,
    grade.grade,
    benchmark.benchmark,
    tournament.tournament,
    payoffs.payoffs,
    cross_play.cross_play,
    exploit.exploit,
    learning_curve.learning_curve,
    export.export,
    dataset.dataset,
    solve.solve,
    play.play,
    replay.replay,
):
    app.command()(command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. It exits with 2 for bad input, and with 1 if the machine, the training or this program fails."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may hold letters that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:  # the process is ours
        exit_soon_after_ctrl_c()
        # Torch's million objects need no search for cycles, least of all at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            app(_with_ray_address(sys.argv[1:] if arguments is None else arguments), prog_name="aggravation")
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and not _place_in_users_code(error):
            raise
        if os.environ.get("AGGRAVATION_TRACEBACK"):
            if isinstance(error, Exception):
                raise
            traceback.print_exception(error)
        sys.exit(_report_failure(error))


def _print_version(asked: bool) -> None:
    if asked:
        import importlib.metadata  # slow to import, and nothing else here needs it

        print("aggravation-env", importlib.metadata.version("aggravation-env"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Train, evaluate, grade, benchmark, export, solve, play and replay the marble race game Aggravation."""


def _with_ray_address(arguments: Sequence[str]) -> list[str]:
    """Typer has no options whose value may be left out, so a bare --ray gets one."""
    following = [*arguments[1:], ""]
    return [
        "--ray=local" if word == "--ray" and not _ADDRESS.fullmatch(after) else word
        for word, after in zip(arguments, following, strict=False)
    ]


def _report_failure(error: BaseException) -> int:
    """Say on stderr what went wrong and whose fault it is, and return the exit code."""
    from aggravation_env import IllegalMoveError, InputError, PlayerError
    from aggravation_env.util.checks import raised
    from aggravation_env.util.imports import MissingExtraError

    message = str(error)
    if isinstance(error, MemoryError):
        message, code = "Out of memory. Use fewer games at once, or a smaller game.", FAILED
    elif isinstance(error, DivergedError):
        code = FAILED
    elif isinstance(error, OSError):
        message = error.strerror if error.strerror and not error.filename else message
        code = FAILED if error.errno in (errno.ENOSPC, errno.EIO, errno.ENOMEM) else BAD_INPUT
    # No command takes a move unchecked, and a player's illegal one is a PlayerError. So this one would be ours.
    elif isinstance(error, InputError | PlayerError | MissingExtraError) and not isinstance(error, IllegalMoveError):
        code = BAD_INPUT
    elif place := _place_in_users_code(error):
        message = f"Your code {raised(error)} at {place}. Set AGGRAVATION_TRACEBACK=1 for the traceback."
        code = BAD_INPUT
    else:
        traceback.print_exception(error)
        message, code = "This is a fault in aggravation-env, not in your input. Please report the lines above.", FAILED
    print(f"Error: {message}", file=sys.stderr)
    return code


def _place_in_users_code(error: BaseException) -> str | None:
    """The last line that the error passed in a module which the user named, such as a network's or an algorithm's."""
    if "aggravation_env" not in sys.modules:  # then no module was named, and help must not wait for the import
        return None
    from aggravation_env.util.imports import imported_modules

    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") in imported_modules
    ]
    return places[-1] if places else None
