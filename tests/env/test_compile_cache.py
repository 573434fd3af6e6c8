import os
import shutil
import subprocess
import sys

import pytest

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
    cached[0].write_bytes(b"cut off")
    assert python(PLAY, **install) == expected(tmp_path, 0)
    # A rule changes in a file that holds no kernel, only a function that kernels call.
    moves = tmp_path / "aggravation_env" / "engine" / "moves.py"
    moves.write_text(moves.read_text().replace("return roll == 6 and", "return roll == 55 and"))
    assert python(PLAY, **install) == expected(tmp_path, 1)


def test_an_install_with_nowhere_to_write(tmp_path, install):
    # Files where folders are needed stop even the superuser.
    for folder in [path.parent for path in tmp_path.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    install["env"] |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    assert python(PLAY, **install) == expected(tmp_path, 0)
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("name", ["caching.FunctionCache", "cgutils.for_range", "base.BaseContext.make_array"])
def test_a_numba_without_a_private_name_that_we_use_is_refused(name):
    code = f"import numba\ndel numba.core.{name}\n"
    code += "try:\n    import aggravation_env\nexcept ImportError as error:\n    print(error)"
    assert "install a version that works" in python(code)


def test_numbas_private_modules_are_imported_in_one_place():
    users = [path.name for path in (ROOT / "aggravation_env").rglob("*.py") if "numba.core" in path.read_text()]
    assert users == ["numba_private.py"]
