"""Errors that the command line must know without importing torch.

The first Ctrl-C stops any work within two seconds, but never in the middle of a save.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator


class DivergedError(FloatingPointError):
    """Training reached a loss or a weight that is not finite."""


class Stopped(KeyboardInterrupt):
    """A signal ended a training run, after it was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


SECONDS_TO_FINISH = 0.8  # for an update of training, so that it can be saved
_SECONDS_TO_EXIT = 1.6
_SHOW_CURSOR = "\x1b[?25h"

saving = threading.Lock()


def exit_soon_after_ctrl_c() -> None:
    """For a process that is ours. Python raises KeyboardInterrupt only between its own steps and then waits for all
    threads, so a compiler, a long kernel or a user's code can hold it up. No file is harmed: writes are atomic.
    """
    reading, writing = socket.socketpair()
    writing.setblocking(False)
    signal.set_wakeup_fd(writing.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while signal.SIGINT not in reading.recv(64):
            pass
        time.sleep(_SECONDS_TO_EXIT)
        saving.acquire()
        with contextlib.suppress(OSError):
            os.write(2, (_SHOW_CURSOR if os.isatty(2) else "").encode())  # a progress bar hides it
        os._exit(128 + signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM instead of stopping, so that a loop can save first.

    A second signal raises KeyboardInterrupt at once. So does Ctrl-C by itself, if the loop has not stopped in time.
    """
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {}

    def note(number: int, _frame: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)
        if number == signal.SIGINT and sys.platform != "win32":
            handlers[signal.SIGALRM] = signal.signal(signal.SIGALRM, give_up)
            signal.setitimer(signal.ITIMER_REAL, SECONDS_TO_FINISH)

    def give_up(_number: int, _frame: object) -> None:
        if not saving.locked():
            raise KeyboardInterrupt

    handlers.update({number: signal.signal(number, note) for number in numbers})
    try:
        yield caught
    finally:
        if len(handlers) > len(numbers):
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
