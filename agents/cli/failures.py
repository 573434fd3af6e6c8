"""Whose fault an error is, and what to say about it."""

from __future__ import annotations

import errno
import sys
import traceback

FAILED, BAD_INPUT = 1, 2


def report_failure(error: BaseException) -> int:
    """Print `error` on stderr, and return the exit code."""
    from aggravation_env import IllegalMoveError, InputError, PlayerError
    from aggravation_env.common.checks import raised
    from aggravation_env.common.extras import MissingExtraError

    from ..errors import DivergedError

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
    elif place := in_users_code(error):
        message, code = (
            f"Your code {raised(error)} at {place}. Set AGGRAVATION_TRACEBACK=1 for the traceback.",
            BAD_INPUT,
        )
    else:
        traceback.print_exception(error)
        message, code = "This is a fault in aggravation-env, not in your input. Please report the lines above.", FAILED
    print(f"Error: {message}", file=sys.stderr)
    return code


def in_users_code(error: BaseException) -> str | None:
    """The last line that the error passed in a module which the user named, such as a network's or an algorithm's."""
    if "aggravation_env" not in sys.modules:  # then none was, and help must not wait for the import
        return None
    from aggravation_env.common.imports import imported_modules

    places = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") in imported_modules
    ]
    return places[-1] if places else None
