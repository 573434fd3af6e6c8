"""Whose fault an error is, and what to say about it."""

from __future__ import annotations

import errno
import sys
import traceback

FAILED, BAD_INPUT = 1, 2


def report_failure(error: Exception) -> int:
    """Print `error` on stderr, and return the exit code."""
    from aggravation_env import IllegalMoveError, InputError, PlayerError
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
    else:
        traceback.print_exception(error)
        message, code = "This is a fault in aggravation-env, not in your input. Please report the lines above.", FAILED
    print(f"Error: {message}", file=sys.stderr)
    return code
