"""The `aggravation` command. Each command imports the engine only when it runs, so that help is quick."""

from __future__ import annotations

import atexit
import gc
import importlib.metadata
import io
import os
import re
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from ..interrupts import exit_soon_after_ctrl_c
from . import benchmark, evaluate, export, play, replay, solve, tournament, train
from .failures import in_users_code, report_failure

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    train.train,
    evaluate.evaluate,
    benchmark.benchmark,
    tournament.tournament,
    export.export,
    solve.solve,
    play.play,
    replay.replay,
):
    app.command()(command)

_ADDRESS = re.compile(r"auto|local|ray://\S+|\S+:\d+")


def _print_version(asked: bool) -> None:
    if asked:
        print("aggravation-env", importlib.metadata.version("aggravation-env"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Train, evaluate, benchmark, export, solve, play and replay the marble race game Aggravation."""


def _with_ray_address(arguments: Sequence[str]) -> list[str]:
    """Typer has no options whose value may be left out, so a bare --ray gets one."""
    following = [*arguments[1:], ""]
    return [
        "--ray=local" if word == "--ray" and not _ADDRESS.fullmatch(after) else word
        for word, after in zip(arguments, following, strict=False)
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 for bad input, and with 1 if the machine, the training or this program fails."""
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
        if isinstance(error, SystemExit) and not in_users_code(error):
            raise
        if os.environ.get("AGGRAVATION_TRACEBACK"):
            if isinstance(error, Exception):
                raise
            traceback.print_exception(error)
        sys.exit(report_failure(error))
