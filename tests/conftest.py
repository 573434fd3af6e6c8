import os
import signal
import sys
import textwrap

import pytest
from hypothesis import settings as hypothesis_settings

from aggravation_agents.cli import main
from aggravation_env.util.imports import imported_modules
from support import TINY_RUN, Outcome, settings

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis_settings.load_profile("seeded")
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 (by default, Ray's workers wait while other tests run)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and the Ctrl-C tests would hang


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One for all workers of a run, so that each game is solved once."""
    own = tmp_path_factory.getbasetemp()
    os.environ["AGGRAVATION_CACHE"] = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache")


@pytest.fixture(autouse=True)
def forget_named_modules():
    """A module that was named as `module:name` counts as the user's code from then on, even `json`."""
    before = set(imported_modules)
    yield
    imported_modules.intersection_update(before)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Writes a user's module into an empty working folder. It is forgotten again after the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = set()

    def write(name, text):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        sys.modules.pop(name, None)
        names.add(name)

    yield write
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """The folder of a finished two-player PPO run."""
    folder = tmp_path_factory.mktemp("runs") / "tiny rün"
    with pytest.raises(SystemExit) as stop:
        main(["train", "two-player", "--out", str(folder), *settings(*TINY_RUN)])
    assert stop.value.code == 0
    return folder
