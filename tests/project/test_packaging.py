import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import ROOT, TINY_RUN, python, recorded_game, settings, without

pytestmark = pytest.mark.xdist_group("wheel")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from an sdist, so that it proves both."""
    folder = tmp_path_factory.mktemp("build")
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "runs", "build", "dist")
    shutil.copytree(ROOT, folder / "source", ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", folder, folder / "source"], check=True, capture_output=True
    )
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_two_packages_and_all_their_files(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {
        "aggravation_env",
        "aggravation_agents",
    }
    places = {
        "aggravation_env": "aggravation_env",
        "agents": "aggravation_agents",
        "configs": "aggravation_agents/configs",
    }
    for source, target in places.items():
        files = [path for path in (ROOT / source).rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        assert {f"{target}/{path.relative_to(ROOT / source).as_posix()}" for path in files} <= names
    assert {"aggravation_env/py.typed", "aggravation_agents/py.typed"} <= names


def test_the_installed_wheel_works_outside_the_checkout(wheel, tmp_path):
    target = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--compile", "--target", target, wheel]
    subprocess.run(install, check=True)
    for compiled in (ROOT / "aggravation_env").rglob("*.nbc"):  # compiling has tests of its own
        shutil.copy(compiled, target / compiled.relative_to(ROOT))
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(target)}}
    assert python((ROOT / "tests" / "use_core.py").read_text(), **options).startswith(str(target))
    recorded_game().save(tmp_path / "game.txt")
    for arguments in (["train", "quick", *settings(*TINY_RUN)], ["replay", "game.txt", "--html", "game.html"]):
        subprocess.run([target / "bin" / "aggravation", *arguments], check=True, capture_output=True, **options)
    assert (tmp_path / "runs" / "quick" / "report.json").exists()


def test_the_packages_work_from_a_zip(wheel, tmp_path):
    code = """
import aggravation_env as ours
from aggravation_agents.cli import main
from aggravation_agents.config.reading import find_config
print(ours.__file__, ours.load_player("champion", ours.Rules(2)).name, "players" in find_config("quick").read_text())
main(["replay", "game.txt", "--html", "game.html"])
"""
    recorded_game().save(tmp_path / "game.txt")
    (scratch := tmp_path / "scratch").mkdir()
    variables = {"PYTHONPATH": str(wheel), "XDG_CACHE_HOME": str(tmp_path), "TMPDIR": str(scratch)}
    out = python(code, cwd=tmp_path, env=os.environ | variables)
    assert out.startswith(f"{wheel / 'aggravation_env' / '__init__.py'} champion True")
    assert "<style>" in (tmp_path / "game.html").read_text()
    assert not list(scratch.iterdir())


def test_help_imports_nothing_heavy():
    code = "import sys, aggravation_agents.cli; print(sorted({'numpy', 'numba', 'torch'} & set(sys.modules)))"
    assert python(code) == "[]\n"


def test_version_and_train_py(cli):
    assert cli("--version").out.startswith("aggravation-env 0.")
    usage = subprocess.run([sys.executable, ROOT / "train.py", "--help"], capture_output=True, text=True).stdout
    assert usage.startswith("Usage: aggravation train")


def test_a_missing_extra_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "flask", None)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert cli("train", "quick").refused("[train]")
    assert cli("export", "champion", "champion.onnx").refused("[onnx]")
    assert cli("play", "--web").refused("[web]")


def test_every_public_name_imports_without_the_extras():
    hidden = without("torch", "tomli_w", "tensorboard", "matplotlib", "ray", "onnx", "onnxruntime")
    assert python(hidden + "from aggravation_agents import *; print(Algorithm.__name__)") == "Algorithm\n"
