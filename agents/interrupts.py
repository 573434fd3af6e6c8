"""How work ends early: the errors that commands know without importing torch, and the deadline after Ctrl-C."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
import time

_SECONDS_TO_EXIT = 1
_SHOW_CURSOR = b"\x1b[?25h"

saving = threading.Lock()  # the deadline waits for whoever holds it


class DivergedError(FloatingPointError):
    """Training reached a loss or a weight that is not finite."""


class Stopped(KeyboardInterrupt):
    """A signal ended a training run, after it was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


def exit_soon_after_ctrl_c() -> None:
    """Python acts on Ctrl-C only between its own steps and then waits for all threads, so the compiler, a long kernel
    or a user's code can hold it up. This ends the process regardless. No file is harmed, since writes are atomic.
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
            os.write(2, _SHOW_CURSOR if os.isatty(2) else b"")  # a progress bar hides it
        os._exit(128 + signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()
