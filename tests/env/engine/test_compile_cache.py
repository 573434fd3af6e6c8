import compileall
import gc
import os
import pty
import shutil
import subprocess
import sys
import types

import numba
import numpy as np
import pytest

from aggravation_env import Rules
from aggravation_env.engine.features.marble_sets import cached_table
from aggravation_env.engine.jit import kernel
from aggravation_env.engine.numba_private import cache_on_disk
from support import ROOT, python

PLAY = """
import aggravation_env as ours
game = ours.Game.from_position(ours.Rules(players=2), [[0, 0, 0, 9], [0] * 4], 0, 6, seed=0)
game.play(game.legal_moves()[1])
print(ours.__file__, game.player)
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package with a cold cache. Returns the options with which a process uses it."""
    shutil.copytree(
        ROOT / "aggravation_env", tmp_path / "aggravation_env", ignore=shutil.ignore_patterns("__pycache__")
    )
    return {"cwd": tmp_path, "env": {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}}


def expected(tmp_path, player):
    return f"{tmp_path / 'aggravation_env' / '__init__.py'} {player}\n"


def test_eight_processes_at_once_then_damage_then_an_upgrade(tmp_path, install):
    started = [
        subprocess.Popen([sys.executable, "-c", PLAY], stdout=subprocess.PIPE, text=True, **install) for _ in range(8)
    ]
    assert [process.communicate()[0] for process in started] == [expected(tmp_path, 0)] * 8
    cached = list(tmp_path.rglob("*.nbc"))
    assert cached
    for number, path in enumerate(cached):  # one is cut off, and the others keep their length but not their code
        whole = path.read_bytes()
        code = whole.index(b"\x7fELF") + 64
        path.write_bytes(whole[:code] + b"\xf4" * 400 + whole[code + 400 :] if number else whole[:-9])
    assert python(PLAY, **install) == expected(tmp_path, 0)
    # A rule changes in a file that holds no kernel, only a function that kernels call.
    moves = tmp_path / "aggravation_env" / "engine" / "moves.py"
    moves.write_text(moves.read_text().replace("return roll == 6 and", "return roll == 55 and"))
    assert python(PLAY, **install) == expected(tmp_path, 1)


def test_each_kind_of_processor_gets_its_own_code(tmp_path):
    (tmp_path / "small.py").write_text(
        "from aggravation_env.engine.jit import kernel\n"
        "@kernel\ndef one(): return 1\nassert one() == 1\nprint(len(one.stats.cache_hits))"
    )

    def is_cached(**processor):
        return python("import small", cwd=tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": "cache"} | processor) == "1\n"

    assert not is_cached()
    (own,) = tmp_path.rglob("*.nbc")
    assert not is_cached(NUMBA_CPU_NAME="generic")
    (other,) = set(tmp_path.rglob("*.nbc")) - {own}
    assert is_cached()
    shutil.copy(other, own)  # what two processes that cached at once could do to each other
    assert not is_cached()


def test_an_install_with_nowhere_to_write(tmp_path, install):
    # Files where folders are needed stop even the superuser.
    for folder in [path.parent for path in tmp_path.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    install["env"] |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    assert python(PLAY, **install) == expected(tmp_path, 0)
    assert not list(tmp_path.rglob("*.nbc"))


def test_an_install_without_sources_plays_and_caches_nothing(tmp_path, install):
    compileall.compile_dir(tmp_path / "aggravation_env", quiet=1, legacy=True)
    (tmp_path / "aggravation_env" / "engine" / "layout.py").unlink()  # every kernel can reach it
    assert python(PLAY, **install) == expected(tmp_path, 0)
    assert not list(tmp_path.rglob("*.nbc"))


def test_only_a_terminal_is_told_of_compiling_and_only_once(tmp_path):
    (tmp_path / "small.py").write_text(
        "from aggravation_env.engine.jit import kernel\n"
        "@kernel\ndef one(): return 1\n@kernel\ndef two(): return 2\nassert one() + two() == 3"
    )

    def on_a_terminal():
        screen, terminal = pty.openpty()
        subprocess.run([sys.executable, "small.py"], stderr=terminal, cwd=tmp_path, check=True)
        os.write(terminal, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(screen, 1000)
        os.close(screen), os.close(terminal)
        return shown.count(b"Compiling")

    assert [on_a_terminal(), on_a_terminal()] == [1, 0]
    elsewhere = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cold")}
    done = subprocess.run([sys.executable, "small.py"], capture_output=True, cwd=tmp_path, env=elsewhere)
    assert (done.returncode, done.stderr) == (0, b"") and list((tmp_path / "cold").rglob("*.nbc"))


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
from aggravation_env.engine import marble_sets
env = gymnasium.make("Aggravation-v1", opponents="expert")
first = env.reset(seed=0)[0].tobytes().hex()
print(first, len(marble_sets._sweep_solitaire.signatures), "numba.np.arraymath" in sys.modules)
"""
    first = python(start).split()[0]
    assert python(start).split() == [first, "0", "False"]


def test_a_cached_table_is_used_only_if_it_is_whole_and_its_own(tmp_path):
    worked_out = []

    def table(name, rules, folder=tmp_path):
        source = types.SimpleNamespace(stats=types.SimpleNamespace(cache_path=folder), __qualname__=name)
        return cached_table(source, rules, lambda: worked_out.append(1) or np.full(99, len(worked_out)))[0]

    assert [table("a", Rules()), table("a", Rules())] == [1, 1]
    (path,) = tmp_path.iterdir()
    assert [table("b", Rules()), table("a", Rules(shortcuts=False)), table("a", Rules())] == [2, 3, 1]
    whole, another = path.read_bytes(), next(tmp_path.glob("b-*")).read_bytes()
    for number, content in enumerate([whole[:-9], whole[:-1] + b"\x07", b"", another], start=4):
        path.write_bytes(content)
        assert [table("a", Rules()), table("a", Rules())] == [number, number]
    assert [table("a", Rules(), None), table("a", Rules(), path)] == [8, 9]  # nowhere to write


def test_with_the_compiler_switched_off_it_imports_and_says_why_it_cannot_play():
    off = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    code = """
import gymnasium, aggravation_env as ours
for start in (ours.Game, ours.GameBatch, ours.aggravation_v0.env().reset, gymnasium.make("Aggravation-v1").reset):
    try:
        start()
    except ours.InputError as error:
        print("Unset NUMBA_DISABLE_JIT" in str(error))
"""
    assert python(code, env=off).split() == ["True"] * 4
    command = [sys.executable, "-m", "aggravation_agents", "evaluate", "champion"]
    done = subprocess.run(command, env=off, capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.startswith("Error: aggravation-env cannot play while NUMBA_DISABLE_JIT")


@pytest.mark.parametrize(
    "name",
    ["caching.FunctionCache", "cgutils.for_range", "base.BaseContext.make_array", "caching.Cache._load_overload"],
)
def test_a_numba_without_a_private_name_that_we_use_is_refused(name):
    code = f"import numba\ndel numba.core.{name}\n"
    code += "try:\n    import aggravation_env\nexcept ImportError as error:\n    print(error)"
    assert "install a version that works" in python(code)


def test_a_numba_that_keeps_its_cache_under_another_name_is_refused():
    compiled = numba.njit(expected)
    del compiled._cache
    with pytest.raises(ImportError, match="install a version that works"):
        cache_on_disk(compiled, expected)


def test_numbas_private_modules_are_imported_in_one_place():
    users = [path.name for path in (ROOT / "aggravation_env").rglob("*.py") if "numba.core" in path.read_text()]
    assert users == ["numba_private.py"]
