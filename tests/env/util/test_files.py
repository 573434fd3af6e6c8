"""Atomic writes: what a kill leaves behind, and files that a reader has open."""

import os
import signal
import subprocess
import sys
import time

import pytest

from aggravation_env.util import files
from aggravation_env.util.files import write_atomically

WRITE = """
import os, sys
from aggravation_env.util.files import write_atomically
os.fsync = lambda _: print(flush=True) or sys.stdin.readline()
write_atomically(sys.argv[1], "theirs")
"""


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_next_write_removes_what_a_kill_left_and_nothing_else(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    killed, slow = (subprocess.Popen([sys.executable, "-c", WRITE, tmp_path / name], **pipes) for name in "ab")
    killed.stdout.readline(), slow.stdout.readline()
    killed.send_signal(signal.SIGKILL)
    killed.communicate()
    assert len(names_in(tmp_path)) == 2
    (tmp_path / ".mine.partial").touch()
    write_atomically(tmp_path / "c", "ours")
    assert len(names_in(tmp_path)) == 3
    slow.communicate(b"\n")
    assert names_in(tmp_path) == [".mine.partial", "b", "c"]


def test_a_write_whose_partial_file_is_taken_away_begins_again(tmp_path, monkeypatch):
    taken = []
    monkeypatch.setattr(os, "fsync", lambda _: taken or taken.extend(path.unlink() for path in tmp_path.iterdir()))
    write_atomically(tmp_path / "file", "whole")
    assert (len(taken), names_in(tmp_path), (tmp_path / "file").read_text()) == (1, ["file"], "whole")


def test_a_save_waits_for_a_reader_as_windows_requires(tmp_path, monkeypatch):
    path, replace = tmp_path / "file", os.replace
    path.write_text("old")

    def as_on_windows(source, target):
        if time.monotonic() < closed_at:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    closed_at = time.monotonic() + 0.2
    write_atomically(path, "new")
    assert path.read_text() == "new"
    closed_at = float("inf")
    monkeypatch.setattr(files, "_SECONDS_FOR_READERS", 0.05)
    with pytest.raises(OSError, match="Close any program that has it open"):
        write_atomically(path, "newer")
    assert (names_in(tmp_path), path.read_text()) == (["file"], "new")
