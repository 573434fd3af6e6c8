"""Compiling and caching, mostly with two small kernels: they go the same way as the engine's, in less time."""

import compileall
import gc
import os
import pty
import shutil
import subprocess
import sys

import numpy as np
import pytest

from aggravation_env import Rules
from aggravation_env.engine.features import marble_sets
from aggravation_env.engine.jit import kernel
from support import python

HELPERS = """
from aggravation_env.engine.jit import helper

@helper
def rule():
    return 10
"""
KERNELS = """
from aggravation_env.engine.jit import kernel
from .helpers import rule

@kernel
def one():
    return rule() + 1

@kernel
def two():
    return rule() + 2

print(one(), two(), "cached" if one.stats.cache_hits and two.stats.cache_hits else "compiled")
"""
RUN = [sys.executable, "-c", "import small.kernels"]


@pytest.fixture
def small(tmp_path):
    """A package with two kernels and a cold cache. Returns a function that runs them in a new process."""
    (tmp_path / "small").mkdir()
    for name, text in {"__init__": "", "helpers": HELPERS, "kernels": KERNELS}.items():
        (tmp_path / "small" / f"{name}.py").write_text(text)

    def start(stderr=subprocess.PIPE, **variables):
        env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
        return subprocess.Popen(RUN, stdout=subprocess.PIPE, stderr=stderr, text=True, cwd=tmp_path, env=env)

    return start


def printed(process):
    out, err = process.communicate()
    assert process.returncode == 0 and not err, err  # neither a warning, nor the note for a terminal
    return out.strip()


def test_processes_at_once_then_damage_then_an_upgrade(tmp_path, small):
    assert [printed(process)[:5] for process in [small() for _ in range(3)]] == ["11 12"] * 3
    cut, changed = tmp_path.rglob("*.nbc")
    cut.write_bytes(cut.read_bytes()[:-9])
    whole = changed.read_bytes()
    code = whole.index(b"\x7fELF") + 64
    changed.write_bytes(whole[:code] + b"\xf4" * 400 + whole[code + 400 :])
    assert printed(small()) == "11 12 compiled"
    # A rule changes in a file that holds no kernel, only a function that kernels call.
    (tmp_path / "small" / "helpers.py").write_text(HELPERS.replace("10", "200"))
    assert printed(small()) == "201 202 compiled"


def test_each_kind_of_processor_gets_its_own_code(tmp_path, small):
    assert printed(small()) == "11 12 compiled"
    (own,) = tmp_path.rglob("one-*.nbc")
    assert printed(small(NUMBA_CPU_NAME="generic")) == "11 12 compiled"
    (other,) = set(tmp_path.rglob("one-*.nbc")) - {own}
    assert printed(small()) == "11 12 cached"
    shutil.copy(other, own)  # what two processes that cached at once could do to each other
    assert printed(small()) == "11 12 compiled"


def test_an_install_with_nowhere_to_write(tmp_path, small):
    # Files where folders are needed stop even the superuser.
    (tmp_path / "small" / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    assert printed(small(HOME=str(home), XDG_CACHE_HOME=str(home))) == "11 12 compiled"
    assert not list(tmp_path.rglob("*.nbc"))


def test_an_install_without_sources_caches_nothing(tmp_path, small):
    compileall.compile_dir(tmp_path / "small", quiet=1, legacy=True)
    (tmp_path / "small" / "helpers.py").unlink()
    assert printed(small()) == "11 12 compiled"
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_terminal_is_told_of_compiling_once(small):
    def times_told():
        screen, terminal = pty.openpty()
        printed(small(stderr=terminal))
        os.write(terminal, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(screen, 1000)
        os.close(screen), os.close(terminal)
        return shown.count(b"Compiling")

    assert [times_told(), times_told()] == [1, 0]


@pytest.mark.parametrize("collecting", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(collecting):
    scope = {"__name__": __name__}
    exec("def three(): return 3", scope)  # it has no file, so it is never cached
    (gc.enable if collecting else gc.disable)()
    try:
        assert kernel(scope["three"])() == 3
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_a_warm_start_compiles_nothing_and_works_out_no_table():
    start = """
import sys, gymnasium, aggravation_env
from aggravation_env.engine.features import marble_sets
env = gymnasium.make("Aggravation-v1", opponents="expert")
first = env.reset(seed=0)[0].tobytes().hex()
print(first, len(marble_sets._sweep_solitaire.signatures), "numba.np.arraymath" in sys.modules)
"""
    first = python(start).split()[0]
    assert python(start).split() == [first, "0", "False"]


def test_a_cached_table_is_used_only_if_it_is_whole_and_its_own(tmp_path, monkeypatch):
    def table(rules, folder=tmp_path):
        monkeypatch.setattr(marble_sets, "cache_folder", lambda kernel: folder)
        return marble_sets._solitaire.__wrapped__(rules)

    rules = Rules(2, marbles=1)
    right = table(rules)
    (path,) = tmp_path.iterdir()
    whole, written = path.read_bytes(), path.stat().st_mtime_ns
    assert np.array_equal(table(rules), right) and path.stat().st_mtime_ns == written
    assert not np.array_equal(table(rules.replace(shortcuts=False)), right)
    (another,) = set(tmp_path.iterdir()) - {path}
    for content in (whole[:-9], whole[:-1] + b"\x07", b"", another.read_bytes()):
        path.write_bytes(content)
        assert np.array_equal(table(rules), right)
        assert path.read_bytes()[-100:] == whole[-100:]
    for nowhere in (None, path):
        assert np.array_equal(table(rules, nowhere), right)


def test_with_the_compiler_switched_off_it_imports_and_says_why_it_cannot_play():
    code = """
import gymnasium, aggravation_env as ours
from aggravation_agents.cli import main
for start in (ours.Game, ours.GameBatch, ours.aggravation_v0.env().reset, gymnasium.make("Aggravation-v1").reset):
    try:
        start()
    except ours.InputError as error:
        print("Unset NUMBA_DISABLE_JIT" in str(error))
main(["evaluate", "champion"])
"""
    off = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=off, capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 4
    assert done.returncode == 2 and done.stderr.startswith("Error: aggravation-env cannot play while NUMBA_DISABLE_JIT")
